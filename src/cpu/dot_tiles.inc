/* Dots of bf16 and of int8 in AMX's tiles, for dot.inc. The panels of dot_narrow.inc are what a tile of b holds. A block
 * of a is copied, since rows that are a power of two apart would crowd each other out of the first-level cache. It
 * stays there, while b streams past. Tiles 0 to 3 are two by two sums, 4 and 5 are a's, and 6 and 7 are b's. */

enum {
    TILE_ROWS = 16,
    TILE_BLOCK = 2 * TILE_ROWS, /* the rows and the columns of the sums */
    TILE_PIECE_BYTES = 1024,    /* of a row of a */
};

typedef struct {
    Rows a, b;
    Rows ahead; /* some of a's next block, to prefetch */
    ptrdiff_t rows_ahead, bytes;
} TileFactors;

/* Fills up with zeros, to whole tiles. Gives the least exponent of bf16. */
TARGET_INLINE int copy_block_of_a(char *out, ptrdiff_t pitch, Rows a, ptrdiff_t live, ptrdiff_t rows, ptrdiff_t bytes, int size)
{
    __m512i keys = _mm512_set1_epi16(-1);
    for (ptrdiff_t r = 0; r < live; r++) {
        for (ptrdiff_t at = 0; at < bytes; at += VECTOR_BYTES) {
            __m512i terms = load_bytes(a.data + r * a.down + at, bytes - at);
            _mm512_store_si512(out + r * pitch + at, terms);
            keys = size == 2 ? least_keys(keys, terms) : keys;
        }
    }
    memset(out + live * pitch, 0, (size_t)((round_up(rows, TILE_ROWS) - live) * pitch));
    return least_exponent(keys);
}

#define ADD_TILES(sums, a, b) \
    do { \
        if (size == 2) \
            ADD_BF16_TILES(sums, a, b); \
        else \
            ADD_INT8_TILES(sums, a, b); \
    } while (0)

TARGET_INLINE void multiply_tiles(char *out, ptrdiff_t pitch, const TileFactors *factors, bool is_tall, bool is_wide, int size)
{
    const TileFactors f = *factors;
    ZERO_TILE(0);
    ZERO_TILE(1);
    ZERO_TILE(2);
    ZERO_TILE(3);
    const char *b = f.b.data;
    for (ptrdiff_t at = 0; at < f.bytes; at += VECTOR_BYTES, b += TILE_ROWS * f.b.down) {
        LOAD_TILE(4, f.a.data + at, f.a.down);
        STREAM_TILE(6, b, f.b.down);
        ADD_TILES(0, 4, 6);
        if (is_wide) {
            STREAM_TILE(7, b + VECTOR_BYTES, f.b.down);
            ADD_TILES(1, 4, 7);
        }
        if (is_tall) {
            LOAD_TILE(5, f.a.data + TILE_ROWS * f.a.down + at, f.a.down);
            ADD_TILES(2, 5, 6);
        }
        if (is_tall && is_wide)
            ADD_TILES(3, 5, 7);
        for (ptrdiff_t r = 0; r < f.rows_ahead; r++)
            prefetch(f.ahead.data, r * f.ahead.down + at);
    }
    STORE_TILE(0, out, pitch);
    if (is_wide)
        STORE_TILE(1, out + VECTOR_BYTES, pitch);
    if (is_tall)
        STORE_TILE(2, out + TILE_ROWS * pitch, pitch);
    if (is_tall && is_wide)
        STORE_TILE(3, out + TILE_ROWS * pitch + VECTOR_BYTES, pitch);
}

#undef ADD_TILES

/* The tiles take subnormals for zero, so c is added afterwards. */
TARGET_INLINE void add_tile_sums(const Piece *piece, ptrdiff_t place, const char *sums, ptrdiff_t rows, ptrdiff_t width, int size)
{
    const CpuDot *dot = &piece->dot;
    ptrdiff_t pitch = piece->pitch, c_pitch = dot->c ? pitch : 0;
    for (ptrdiff_t left = 0; left < width; left += VECTOR_BYTES) {
        __mmask16 mask = (__mmask16)((1U << lesser(width - left, VECTOR_BYTES) / 4) - 1);
        const char *c = dot->c ? (const char *)dot->c + place + left : zero_row;
        char *out = (char *)dot->out + place + left;
        for (ptrdiff_t r = 0; r < rows; r++) {
            __m512i x = _mm512_load_si512(sums + r * TILE_BLOCK * 4 + left), y = _mm512_maskz_loadu_epi32(mask, c + r * c_pitch);
            _mm512_mask_storeu_epi32(out + r * pitch, mask, size == 2 ? (__m512i)((Floats)x + (Floats)y) : _mm512_add_epi32(x, y));
        }
    }
}

/* One block of the piece's rows, from `top` on. */
TARGET_INLINE void multiply_tile_row(const Piece *piece, Panels b, TileFactors f, ptrdiff_t top, ptrdiff_t rows, int size)
{
    _Alignas(VECTOR_BYTES) char sums[TILE_BLOCK * TILE_BLOCK * 4];
    for (ptrdiff_t first = 0; first < b.width; first += f.b.down) {
        f.b.down = panel_width(b.width - first);
        for (ptrdiff_t left = first; left < first + f.b.down; left += TILE_BLOCK * 4) {
            ptrdiff_t width = lesser(lesser(f.b.down, TILE_BLOCK * 4), b.width - left), place = top * piece->pitch + left;
            bool is_direct = !piece->dot.c && rows % TILE_ROWS == 0 && width % VECTOR_BYTES == 0;
            f.b.data = b.data + first * b.depth + (left - first);
            multiply_tiles(is_direct ? (char *)piece->dot.out + place : sums, is_direct ? piece->pitch : TILE_BLOCK * 4, &f,
                           rows > TILE_ROWS, width > VECTOR_BYTES, size);
            if (!is_direct)
                add_tile_sums(piece, place, sums, rows, width, size);
            f.ahead.data = (const char *)((uintptr_t)f.ahead.data + (uintptr_t)(f.rows_ahead * f.ahead.down));
        }
    }
}

TARGET_INLINE void multiply_in_tiles(const Piece *piece, int size)
{
    const CpuDot *dot = &piece->dot;
    Workspace *w = dot->workspace;
    ptrdiff_t bytes = (ptrdiff_t)dot->k * size, padded = round_up(bytes, VECTOR_BYTES), pitch = padded | CACHE_LINE;
    int b_exponent;
    Panels b = panels_of_words(dot, padded / 4, false, &b_exponent, size);
    ptrdiff_t blocks = (dot->n + TILE_BLOCK - 1) / TILE_BLOCK;
    bool streams = dot->a.place != CPU_TILE && dot->a.across == 1;
    configure_tiles();
    for (ptrdiff_t top = 0; top < dot->m; top += TILE_BLOCK) {
        ptrdiff_t rows = lesser(dot->m - top, TILE_BLOCK), live = dot->rows > top ? lesser(dot->rows - top, rows) : 0;
        CpuMatrix a = with_contiguous_rows(w->turned, submatrix(dot->a, top, 0), live, dot->k);
        int a_exponent = copy_block_of_a(w->widened, pitch, rows_of(a, 0), live, rows, bytes, size);
        if (size == 2 && !makes_no_subnormals(a_exponent, b_exponent)) {
            widen_instead(*piece, top);
            break;
        }
        CpuMatrix next = top + TILE_BLOCK < dot->rows ? submatrix(dot->a, top + TILE_BLOCK, 0) : submatrix(dot->a, 0, dot->k);
        TileFactors factors = {{w->widened, pitch}, {NULL, 0}, rows_of(next, 0), streams ? (TILE_BLOCK + blocks - 1) / blocks : 0, padded};
        multiply_tile_row(piece, b, factors, top, rows, size);
    }
    release_tiles();
}

static TARGET void multiply_bf16_tiles(const Piece *piece)
{
    multiply_in_tiles(piece, 2);
}

static TARGET void multiply_int8_tiles(const Piece *piece)
{
    multiply_in_tiles(piece, 1);
}
