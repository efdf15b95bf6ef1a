"""What a build file will do with its arguments. Preflight and the build itself must agree on it."""
