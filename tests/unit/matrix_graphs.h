/* Products for the tests of the matrix template, with sizes that no tile divides. */
#ifndef TESTS_UNIT_MATRIX_GRAPHS_H
#define TESTS_UNIT_MATRIX_GRAPHS_H

/* Copies along k; packed weights; an epilogue with a bias, a residual and a second result. */
#define DENSE                                                                                      \
    "input %x: f16[37, 328]; input %r: f16[37, 72]\n"                                              \
    "const %w: f16[328, 72] = random; const %b: f32[72] = random\n"                                \
    "contract [m:37, n:72] over [k:328] { a = dot f32(%x[m, k]), f32(%w[k, n])\n"                  \
    "  %sign: bool[37, 72] at [m, n] = a < 100.0\n"                                                \
    "  %y: f32[72, 37] at [n, m] = max(a + %b[n] + f32(%r[m, n]), 0.0) }\n"                        \
    "output \"y\" %y; output \"sign\" %sign\n"

/* Padding, strides and groups, channels last. */
#define CONVOLUTION                                                                                \
    "input %p: f16[2, 9, 7, 16]; const %f: f16[48, 8, 3, 3] = random\n"                            \
    "contract [b:2, g:2, o:24, y:5, x:7] over [c:8, i:3, j:3] { v = 2*y + i - 1; u = x + j - 1\n"  \
    "  a = dot select(0 <= v && v < 9 && 0 <= u && u < 7, f32(%p[b, v, u, 8*g + c]), 0.0),"        \
    "      f32(%f[24*g + o, c, i, j])\n"                                                           \
    "  %q: f32[2, 5, 7, 48] at [b, y, x, 24*g + o] = a }\n"                                        \
    "output \"q\" %q\n"

/* Channels first: one operand is gathered, and the weights' k needs padding. */
#define PLANAR_CONVOLUTION                                                                         \
    "input %i: f16[3, 11, 5]; const %h: f16[7, 3, 3] = random\n"                                   \
    "contract [o:7, y:11, x:5] over [c:3, j:3] { u = x + j - 1\n"                                  \
    "  a = dot select(0 <= u && u < 5, f32(%i[c, y, u]), 0.0), f32(%h[o, c, j])\n"                 \
    "  %z: f32[11, 5, 7] at [y, x, o] = a }\n"                                                     \
    "output \"z\" %z\n"

/* Both operands lie across k, and every size is a symbol. */
#define TRANSPOSED                                                                                 \
    "symbol B 0:2:8; symbol M 0:5:60; symbol N 0:9:30; symbol K 0:21:300\n"                        \
    "input %sizes: bool[M, N]; input %s: f16[B, K, 8*M]; input %t: f16[B, K, 8*N]\n"               \
    "contract [b:B, m:8*M, n:8*N] over [k:K] { a = dot f32(%s[b, k, m]), f32(%t[b, k, n])\n"       \
    "  %u: f32[B, 8*M, 8*N] at [b, m, n] = a + 1.0 }\n"                                            \
    "output \"u\" %u\n"

/* Floats that the kernel may round, a prologue, and quantised weights. */
#define ROUNDED                                                                                    \
    "input %x: f32[21, 72]; const %w: f32[72, 40] = random; const %q: i8[72, 40] = random\n"       \
    "contract [m:21, n:40] over [k:72] { a = dot %x[m, k], %w[k, n]\n"                             \
    "  %y: f16[21, 40] at [m, n] = f16(a) }\n"                                                     \
    "contract [m:21, n:40] over [k:72] { a = dot %x[m, k] + 1.0, f32(%q[k, n]) / 64.0\n"           \
    "  %z: f32[21, 40] at [m, n] = a }\n"                                                          \
    "output \"y\" %y; output \"z\" %z\n"

/* Integer products. Their inputs go through a map that spreads them over all values of a byte. */
#define SPREAD(name, type, shape, axes, index)                                                     \
    "input %" name "0: f32[" shape "]\n"                                                           \
    "map [" axes "] { %" name ": " type "[" shape "] at [" index "] =\n"                           \
    "  " type "(i32(%" name "0[" index "] * 1000.0)) }\n"

/* Unsigned by signed, with packed weights, a ragged k and results that are bytes again. */
#define BYTE_DENSE                                                                                 \
    SPREAD("bx", "u8", "37, 336", "m:37, k:336", "m, k")                                           \
    "const %bw: i8[336, 80] = random(-128, 128); const %bb: i32[80] = random\n"                    \
    "contract [m:37, n:80] over [k:336] { a = dot i32(%bx[m, k]), i32(%bw[k, n])\n"                \
    "  %by: i8[37, 80] at [m, n] = i8(a + %bb[n]); %bs: i32[37, 80] at [m, n] = a }\n"             \
    "output \"by\" %by; output \"bs\" %bs\n"

/* Signed by unsigned, with padding, groups, and channels that fill only half a chunk. */
#define BYTE_CONVOLUTION                                                                           \
    SPREAD("bp", "i8", "9, 7, 16", "y:9, x:7, c:16", "y, x, c")                                    \
    "const %bf: u8[46, 8, 3, 3] = random(0, 256)\n"                                                \
    "contract [g:2, o:23, y:5, x:7] over [c:8, i:3, j:3] { v = 2*y + i - 1; u = x + j - 1\n"       \
    "  a = dot select(0 <= v && v < 9 && 0 <= u && u < 7, i32(%bp[v, u, 8*g + c]), 0),"            \
    "      i32(%bf[23*g + o, c, i, j])\n"                                                          \
    "  %bq: i32[5, 7, 46] at [y, x, 23*g + o] = a }\n"                                             \
    "output \"bq\" %bq\n"

/* The padding is a zero point, which only a run knows. */
#define BYTE_PADDED                                                                                \
    SPREAD("bi", "u8", "21, 32", "x:21, c:32", "x, c")                                             \
    "const %bh: i8[16, 3, 32] = random(-128, 128)\n"                                               \
    "contract [x:21, o:16] over [j:3, c:32] { u = x + j - 1\n"                                     \
    "  a = dot i32(select(0 <= u && u < 21, %bi[u, c], %bi[2, 3])), i32(%bh[o, j, c])\n"           \
    "  %bz: i32[21, 16] at [x, o] = a }\n"                                                         \
    "output \"bz\" %bz\n"

/* No weights, and one operand lies across k. Every size is a symbol. */
#define BYTE_DYNAMIC(type)                                                                         \
    "symbol B 0:2:8; symbol M 0:5:60; symbol N 0:9:30; symbol K 0:21:300\n" SPREAD(                \
        "bl", type, "B, M, K", "b:B, m:M, k:K", "b, m, k")                                         \
        SPREAD("br", type, "B, K, N", "b:B, k:K, n:N",                                             \
               "b, k, n") "contract [b:B, m:M, n:N] over [k:K] { a = dot i32(%bl[b, m, k]), "      \
                          "i32(%br[b, k, n])\n"                                                    \
                          "  %bu: i32[B, M, N] at [b, m, n] = a }\n"                               \
                          "output \"bu\" %bu\n"

/* Quantised weights, for use after WEIGHTS and with shorten_scales(). */
#define PRODUCT(name, n, k, weights)                                                               \
    "contract [i:M, n:" #n "] over [k:" #k "] fp16 { s = dot f32(%x[i, k]), " weights "\n"         \
    "  %" name ": f32[M, " #n "] at [i, n] = s }; output \"" name "\" %" name "\n"

#define FIELD(type, bits, byte, number)                                                            \
    "f32(" type "(shift_right(" byte ", u8(" #bits "*((" number ") % (8 // " #bits "))))))"

#define WEIGHTS                                                                                    \
    "symbol M 17:21:64; input %x: f16[M, 352]\n"                                                   \
    "const %q: u8[19, 11, 16] = random(0, 256); const %z: u8[19, 6] = random(0, 256)\n"            \
    "const %s: f16[19, 11] = random(0, 0.1); const %p: u8[1600] = random(0, 256)\n"                \
    "const %b: i8[77, 48] = random(-128, 128); const %t: f32[4, 32] = random(0, 0.1)\n"

/* As MatMulNBits has them, and as DequantizeLinear does. */
#define BLOCKS                                                                                     \
    PRODUCT("blocks", 19, 352,                                                                     \
            "(" FIELD("u4", 4, "%q[n, k // 32, k // 2 % 16]", "k") " - " FIELD(                    \
                "u4", 4, "%z[n, k // 64]", "k // 32") ") * f32(%s[n, k // 32])")
#define COLUMNS                                                                                    \
    PRODUCT("columns", 32, 100, FIELD("i4", 4, "%p[16*k + n // 2]", "n") " * %t[k // 32, n]")
#define BYTES PRODUCT("bytes", 77, 48, "(f32(%b[n, k]) - 3.0) * f32(%s[n % 19, k // 16])")
#define CRUMBS PRODUCT("crumbs", 75, 80, FIELD("i2", 2, "%p[20*n + k // 4]", "k"))

#define MATRIX(...) (&(struct schedule){"matrix", __VA_ARGS__})

#endif
