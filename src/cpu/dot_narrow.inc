/* Dots of bf16 and of int8 with the instructions that AVX-512 may have for them, for dot.inc. Each lane of those takes
 * a word from either operand, and sums the products of its two or four terms. So a row of a panel holds a word of each
 * column of b, and a is read as words where it lies. */

typedef int32_t Word __attribute__((aligned(1), may_alias));

/* vdpbf16ps rounds each sum to nearest, but takes subnormals for zero, which a GPU's dot does not. So it only gets
 * operands that cannot make one, and c is added afterwards. */
#define Element Word
#define Vector Words
#define Sums Floats
#define ADD_PRODUCT(sums, x, y) __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(x), "v"(y))
#define Results Floats
#define RESULTS(sums, excess) (sums)
#define NEUTRAL (-0.0F)
#define NAMED(name) name##_bf16
#include "cpu/dot_kernel.inc"

/* vpdpbusd wraps. One of its factors is unsigned, so b is raised by 128, and that much of a is taken off the sums. */
#define ADD_BYTE_PRODUCTS(sums, x, y) __asm__("vpdpbusd %1, %2, %0" : "+v"(sums) : "v"(x), "v"(y))
#define Element Word
#define Vector Words
#define Sums Unsigneds
#define ADD_PRODUCT ADD_BYTE_PRODUCTS
#define Results Unsigneds
#define RESULTS(sums, excess) ((sums) - (excess))
#define NEUTRAL 0
#define NAMED(name) name##_int8
#include "cpu/dot_kernel.inc"

/* ---- The least bf16 that is not zero. Its key is twice its bits less 1, so that zeros have the greatest. ---- */

TARGET_INLINE __m512i least_keys(__m512i so_far, __m512i x)
{
    return _mm512_min_epu16(so_far, _mm512_add_epi16(_mm512_add_epi16(x, x), _mm512_set1_epi16(-1)));
}

/* Biased, and 256 if all were zero. */
TARGET_INLINE int least_exponent(__m512i keys)
{
    __m256i half = _mm256_min_epu16(_mm512_castsi512_si256(keys), _mm512_extracti64x4_epi64(keys, 1));
    __m128i quarter = _mm_min_epu16(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
    return ((_mm_cvtsi128_si32(_mm_minpos_epu16(quarter)) & UINT16_MAX) + 1) >> 8;
}

/* Every product, and so every sum, is a multiple of the product of the least last digits. */
TARGET_INLINE bool makes_no_subnormals(int a_exponent, int b_exponent)
{
    enum { LAST_DIGIT = -127 - 7, LEAST_NORMAL = -126 };
    return a_exponent && b_exponent && a_exponent + b_exponent + 2 * LAST_DIGIT >= LEAST_NORMAL;
}

/* ---- Packing ---- */

/* Zeros follow the first `count` bytes, which may be none or more than all. */
TARGET_INLINE __m512i load_bytes(const char *in, ptrdiff_t count)
{
    if (count >= VECTOR_BYTES)
        return _mm512_loadu_si512(in);
    return _mm512_maskz_loadu_epi8(count > 0 ? ((uint64_t)1 << count) - 1 : 0, in);
}

typedef struct {
    __m512i raise; /* of each byte */
    __m512i keys;  /* the least so far */
} Packer;

TARGET_INLINE void put_words(Packer *packer, char *place, __m512i words, int size)
{
    _mm512_storeu_si512(place, words ^ packer->raise);
    if (size == 2)
        packer->keys = least_keys(packer->keys, words);
}

/* The words of a vector's worth of columns, from as many of `rows` as go into one. Unpacking works within quarters of a
 * vector, so each row is first dealt out to those. */
TARGET_INLINE void interleave(__m512i *words, const char *in, ptrdiff_t down, ptrdiff_t rows, ptrdiff_t bytes, int size)
{
    const Words pairs = {0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15};
    const Words singles = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    __m512i terms[4];
    UNROLLED(r, 4 / size) {
        prefetch(in + r * down, 2 * ROWS_AHEAD * down);
        terms[r] = _mm512_permutexvar_epi32(size == 2 ? (__m512i)pairs : (__m512i)singles,
                                            load_bytes(in + r * down, r < rows ? bytes : 0));
    }
    UNROLLED(half, 2 / size) {
        __m512i first = terms[0], second = terms[1];
        if (size == 1) {
            first = half ? _mm512_unpackhi_epi8(terms[0], terms[1]) : _mm512_unpacklo_epi8(terms[0], terms[1]);
            second = half ? _mm512_unpackhi_epi8(terms[2], terms[3]) : _mm512_unpacklo_epi8(terms[2], terms[3]);
        }
        words[2 * half] = _mm512_unpacklo_epi16(first, second);
        words[2 * half + 1] = _mm512_unpackhi_epi16(first, second);
    }
}

TARGET_INLINE void pack_by_rows(Packer *packer, char *panel, ptrdiff_t width, CpuMatrix b, ptrdiff_t depth,
                                ptrdiff_t columns, int size)
{
    const char *row = b.data;
    for (ptrdiff_t k = 0; k < depth; k += 4 / size, row += 4 * b.down, panel += width) {
        __m512i words[BLOCK_VECTORS];
        UNROLLED(part, size)
            interleave(words + part * 2, row + part * VECTOR_BYTES, b.down * size, depth - k,
                       columns * size - part * VECTOR_BYTES, size);
        UNROLLED(v, BLOCK_VECTORS)
            if (v * VECTOR_BYTES < width)
                put_words(packer, panel + v * VECTOR_BYTES, words[v], size);
    }
}

/* Interleaving the two halves of 16 rows, four times, transposes them. */
TARGET_INLINE void transpose_words(__m512i *rows)
{
    const __m512i low = (__m512i)(Words){0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    const __m512i high = (__m512i)((Words)low + LANES / 2);
    UNROLLED(round, 4) {
        __m512i next[LANES];
        UNROLLED(r, LANES / 2) {
            next[2 * r] = _mm512_permutex2var_epi32(rows[r], low, rows[r + LANES / 2]);
            next[2 * r + 1] = _mm512_permutex2var_epi32(rows[r], high, rows[r + LANES / 2]);
        }
        UNROLLED(r, LANES)
            rows[r] = next[r];
    }
}

/* Where the columns of b are contiguous, they are words already. */
TARGET_INLINE void pack_by_columns(Packer *packer, char *panel, ptrdiff_t width, CpuMatrix b, ptrdiff_t depth,
                                   ptrdiff_t columns, int size)
{
    ptrdiff_t bytes = depth * size, across = b.across * size;
    for (ptrdiff_t j = 0; j * 4 < width; j += LANES) {
        for (ptrdiff_t at = 0; at < bytes; at += VECTOR_BYTES) {
            __m512i words[LANES];
            const char *in = (const char *)b.data + j * across + at;
            UNROLLED(r, LANES) {
                prefetch(in, LANES * across);
                words[r] = load_bytes(in, j + r < columns ? bytes - at : 0);
                ADVANCE(in, across);
            }
            transpose_words(words);
            UNROLLED(r, LANES)
                if (at + 4 * r < bytes)
                    put_words(packer, panel + (at / 4 + r) * width + j * 4, words[r], size);
        }
    }
}

/* A copy with contiguous rows, unless they are so already. */
static TARGET CpuMatrix with_contiguous_rows(char *room, CpuMatrix in, ptrdiff_t rows, ptrdiff_t columns)
{
    int size = (int)element_bytes(in.element);
    if (in.across == 1)
        return in;
    if (in.down == 1)
        transpose_matrix(room, columns, in.data, in.across, (int)columns, (int)rows, size);
    for (ptrdiff_t i = 0; i < rows && in.down != 1; i++)
        copy_strided(room + i * columns * size, size, submatrix(in, i, 0).data, in.across * size, (int)columns, size);
    return (CpuMatrix){room, columns, 1, in.element, CPU_TILE};
}

/* Zeros fill each panel to `depth` words. All are followed by the least exponent of bf16. */
TARGET_INLINE void pack_words(char *packed, const CpuDot *dot, ptrdiff_t depth, bool raises, int size)
{
    CpuMatrix b = dot->b;
    if (b.down != 1)
        b = with_contiguous_rows(((Workspace *)dot->workspace)->widened, b, dot->k, dot->columns);
    Packer packer = {_mm512_set1_epi8(raises ? INT8_MIN : 0), _mm512_set1_epi16(-1)};
    ptrdiff_t filled = ((ptrdiff_t)dot->k * size + 3) / 4;
    for (ptrdiff_t first = 0, width; first < dot->n; first += width / 4, packed += width * depth) {
        width = panel_width((dot->n - first) * 4);
        if (b.across == 1)
            pack_by_rows(&packer, packed, width, submatrix(b, 0, first), dot->k, dot->columns - first, size);
        else
            pack_by_columns(&packer, packed, width, submatrix(b, 0, first), dot->k, dot->columns - first, size);
        memset(packed + filled * width, 0, (size_t)((depth - filled) * width));
    }
    *(Word *)packed = least_exponent(packer.keys);
}

/* They have no micro-kernel yet. */
TARGET_INLINE Panels panels_of_words(const CpuDot *dot, ptrdiff_t depth, bool raises, int *exponent, int size)
{
    ptrdiff_t width = (ptrdiff_t)dot->n * 4, row_bytes = round_up(width, VECTOR_BYTES);
    bool is_packed;
    char *packed = place_piece(dot, 4 / size, (uint64_t)((depth + 1) * row_bytes), &is_packed);
    if (!is_packed)
        pack_words(packed, dot, depth, raises, size);
    *exponent = *(const Word *)(packed + depth * row_bytes);
    return (Panels){NULL, packed, NULL, depth, width};
}

/* ---- Multiplying ---- */

enum { BAND_ROWS = PIECE_ROW_BYTES / sizeof(Word) };

/* The sums of neighbours in x, and then those in y. */
TARGET_INLINE __m512i add_pairs(__m512i x, __m512i y)
{
    const Words even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return _mm512_add_epi32(_mm512_permutex2var_epi32(x, (__m512i)even, y), _mm512_permutex2var_epi32(x, (__m512i)(even + 1), y));
}

/* Of BLOCK_ROWS vectors. */
TARGET_INLINE __m256i sum_each(const __m512i *x)
{
    __m512i last = add_pairs(x[4], x[5]);
    __m512i all = add_pairs(add_pairs(add_pairs(x[0], x[1]), add_pairs(x[2], x[3])), add_pairs(last, last));
    return _mm512_castsi512_si256(add_pairs(all, all));
}

TARGET_INLINE void survey_block(Survey *survey, Rows a, ptrdiff_t rows, ptrdiff_t bytes, int size)
{
    __m512i totals[BLOCK_ROWS];
    const char *row[BLOCK_ROWS];
    UNROLLED(r, BLOCK_ROWS) {
        totals[r] = _mm512_set1_epi16(size == 2 ? -1 : 0);
        row[r] = a.data + (r < rows ? r : 0) * a.down;
    }
    for (ptrdiff_t at = 0; at < bytes; at += VECTOR_BYTES) {
        UNROLLED(r, BLOCK_ROWS) {
            __m512i terms = load_bytes(row[r] + at, bytes - at);
            if (size == 2)
                totals[r] = least_keys(totals[r], terms);
            else
                ADD_BYTE_PRODUCTS(totals[r], terms, _mm512_set1_epi8(INT8_MIN));
        }
    }
    UNROLLED(r, BLOCK_ROWS) {
        if (size == 2)
            totals[0] = _mm512_min_epu16(totals[0], totals[r]);
        if (bytes % 4)
            survey->ends[r] = (uint32_t)_mm512_cvtsi512_si32(load_bytes(row[r] + bytes - bytes % 4, bytes % 4));
    }
    if (size == 2)
        survey->exponent = least_exponent(totals[0]);
    else
        _mm256_storeu_si256((__m256i *)survey->excess, sum_each(totals));
}

/* Each column of programs meets the same rows of a. Only those of a constant array are remembered. */
TARGET_INLINE const Survey *survey_of(Workspace *w, Survey *spare, CpuPlace place, Rows a, int rows, int bytes, int size)
{
    Survey *survey = spare;
    if (place == CPU_CONSTANT_ARRAY) {
        if (!w->nsurveys)
            memset(w->survey_index, 0, sizeof w->survey_index);
        uint16_t *index = &w->survey_index[(uintptr_t)a.data * UINT64_C(0x9E3779B97F4A7C15) >> (64 - SURVEY_HASH_BITS)];
        const Survey *known = &w->surveys[*index];
        if (w->nsurveys && known->source.data == a.data && known->source.down == a.down && known->rows == rows &&
            known->bytes == bytes && known->size == size)
            return known;
        *index = (uint16_t)(w->nsurveys++ % SURVEYS);
        survey = &w->surveys[*index];
    }
    survey->source = a;
    survey->rows = rows;
    survey->bytes = bytes;
    survey->size = size;
    survey_block(survey, a, rows, bytes, size);
    return survey;
}

/* The rest of a piece, from the row `top` on. */
static TARGET void widen_instead(Piece piece, ptrdiff_t top)
{
    CpuDot *dot = &piece.dot;
    dot->a = submatrix(dot->a, top, 0);
    dot->out = (char *)dot->out + top * piece.pitch;
    dot->c = dot->c ? (const char *)dot->c + top * piece.pitch : NULL;
    dot->m -= (int)top;
    dot->rows -= (int)top;
    multiply_pieces(&piece, PIECE_DEPTH, PIECE_ROW_BYTES, multiply_widened);
}

TARGET_INLINE void multiply_words(const Piece *piece, MicroKernel *multiply, int size)
{
    const CpuDot *dot = &piece->dot;
    Workspace *w = dot->workspace;
    ptrdiff_t bytes = (ptrdiff_t)dot->k * size;
    int exponent;
    Panels b = panels_of_words(dot, (bytes + 3) / 4, size == 1, &exponent, size);
    b.multiply = multiply;
    for (ptrdiff_t top = 0, rows; top < dot->rows; top += rows) {
        rows = dot->a.across == 1 ? dot->rows : lesser(dot->rows - top, BAND_ROWS);
        CpuMatrix a = with_contiguous_rows(w->turned, submatrix(dot->a, top, 0), rows, dot->k);
        for (ptrdiff_t done = 0, height; done < rows; done += height) {
            height = block_height(rows - done);
            Survey spare;
            const Survey *survey = survey_of(w, &spare, a.place, rows_of(a, done), (int)height, (int)bytes, size);
            if (size == 2 && !makes_no_subnormals(survey->exponent, exponent)) {
                widen_instead(*piece, top + done);
                return;
            }
            Factors factors = {rows_of(a, done), rows_of(a, done + height), bytes % 4 ? survey->ends : NULL,
                               survey->excess};
            multiply_panels(piece, &b, factors, top + done, height);
        }
    }
    if (dot->rows < dot->m)
        multiply_zeros(piece, b);
}

static TARGET void multiply_bf16s(const Piece *piece)
{
    multiply_words(piece, multiply_block_bf16, 2);
}

static TARGET void multiply_int8s(const Piece *piece)
{
    multiply_words(piece, multiply_block_int8, 1);
}
