# The -mno flags undo a -march in CFLAGS, which would otherwise widen these files' vectors.
set(avx2 -mno-avx512f -mno-avxvnni -mno-gfni -mavx2 -mfma -mf16c)
set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
add_attention_kernels(avx2.c ${avx2})
add_attention_kernels(avxvnni.c ${avx2} -mavxvnni)
add_attention_kernels(avx512bw.c ${avx512})
add_attention_kernels(avx512vnni.c ${avx512} -mavx512vnni)
add_attention_kernels(avx512bf16.c ${avx512} -mavx512bf16)
add_attention_kernels(amx.c ${avx512})
