"""The instruction sets that engines are built for, or compile for when they start, as /proc/cpuinfo names them."""

# By the end of the build argument that asks for each.
X86 = {
    "AVX2": "avx2",
    "AVX512": "avx512f",
    "AVX512VNNI": "avx512_vnni",
    "AVX512BF16": "avx512_bf16",
    "AMXBF16": "amx_bf16",
}
ALL = (*X86.values(), "asimd", "bf16", "sve")
