"""What an image calls each processor, by the name that the kernel gives it."""

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
