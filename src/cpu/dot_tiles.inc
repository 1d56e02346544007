/* Dots of bf16 and of int8 in AMX's tiles, for dot.inc. The panels of dot_narrow.inc are what a tile of b holds, and a is
 * read where it lies: a copy would take as long as the products. Tiles 0 to 3 are two by two sums, 4 and 5 are a's, and 6
 * and 7 are b's. */

enum { TILE_ROWS = 16, TILE_BLOCK = 2 * TILE_ROWS /* the rows and the columns of the sums */ };

/* Each row of a has so many bytes in place, and then so many in a copy. */
typedef struct {
    Rows a, copy, b;
    ptrdiff_t bytes, copied;
} TileFactors;

/* What does not fill whole tiles is copied, with zeros round it. */
TARGET_INLINE TileFactors tiles_of_a(char *room, Rows a, ptrdiff_t live, ptrdiff_t rows, ptrdiff_t bytes)
{
    ptrdiff_t height = round_up(rows, TILE_ROWS), whole = live == height ? bytes - bytes % VECTOR_BYTES : 0;
    ptrdiff_t copied = round_up(bytes - whole, VECTOR_BYTES), pitch = copied | CACHE_LINE; /* to spread over the sets */
    for (ptrdiff_t r = 0; r < height && copied; r++)
        for (ptrdiff_t at = whole; at < bytes; at += VECTOR_BYTES)
            _mm512_store_si512(room + r * pitch + (at - whole),
                               r < live ? load_bytes(a.data + r * a.down + at, bytes - at) : _mm512_setzero_si512());
    return (TileFactors){a, {room, pitch}, {NULL, 0}, whole, copied};
}

TARGET_INLINE int least_exponent_of(Workspace *w, CpuMatrix a, ptrdiff_t rows, ptrdiff_t bytes)
{
    int least = UINT8_MAX;
    Survey spare;
    for (ptrdiff_t top = 0; top < rows; top += BLOCK_ROWS) {
        int height = (int)lesser(rows - top, BLOCK_ROWS);
        least = min_int(least, survey_of(w, &spare, a.place, rows_of(a, top), height, (int)bytes, 2)->exponent);
    }
    return least;
}

#define ADD_TILES(sums, a, b) \
    do { \
        if (size == 2) \
            ADD_BF16_TILES(sums, a, b); \
        else \
            ADD_INT8_TILES(sums, a, b); \
    } while (0)

TARGET_INLINE void add_tile_products(Rows a, Rows b, ptrdiff_t bytes, bool is_tall, bool is_wide, int size)
{
    for (ptrdiff_t at = 0; at < bytes; at += VECTOR_BYTES, b.data += TILE_ROWS * b.down) {
        LOAD_TILE(4, a.data + at, a.down);
        STREAM_TILE(6, b.data, b.down);
        ADD_TILES(0, 4, 6);
        if (is_wide) {
            STREAM_TILE(7, b.data + VECTOR_BYTES, b.down);
            ADD_TILES(1, 4, 7);
        }
        if (is_tall) {
            LOAD_TILE(5, a.data + TILE_ROWS * a.down + at, a.down);
            ADD_TILES(2, 5, 6);
        }
        if (is_tall && is_wide)
            ADD_TILES(3, 5, 7);
    }
}

#undef ADD_TILES

TARGET_INLINE void multiply_tiles(char *out, ptrdiff_t pitch, const TileFactors *f, bool is_tall, bool is_wide, int size)
{
    ZERO_TILE(0);
    ZERO_TILE(1);
    ZERO_TILE(2);
    ZERO_TILE(3);
    add_tile_products(f->a, f->b, f->bytes, is_tall, is_wide, size);
    add_tile_products(f->copy, (Rows){f->b.data + f->bytes / 4 * f->b.down, f->b.down}, f->copied, is_tall, is_wide, size);
    STORE_TILE(0, out, pitch);
    if (is_wide)
        STORE_TILE(1, out + VECTOR_BYTES, pitch);
    if (is_tall)
        STORE_TILE(2, out + TILE_ROWS * pitch, pitch);
    if (is_tall && is_wide)
        STORE_TILE(3, out + TILE_ROWS * pitch + VECTOR_BYTES, pitch);
}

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
        }
    }
}

TARGET_INLINE void multiply_in_tiles(const Piece *piece, int size)
{
    const CpuDot *dot = &piece->dot;
    Workspace *w = dot->workspace;
    ptrdiff_t bytes = (ptrdiff_t)dot->k * size;
    int exponent;
    Panels b = panels_of_words(dot, round_up(bytes, VECTOR_BYTES) / 4, false, &exponent, size);
    configure_tiles();
    for (ptrdiff_t top = 0; top < dot->m; top += TILE_BLOCK) {
        ptrdiff_t rows = lesser(dot->m - top, TILE_BLOCK), live = dot->rows > top ? lesser(dot->rows - top, rows) : 0;
        CpuMatrix a = with_contiguous_rows(w->turned, submatrix(dot->a, top, 0), live, dot->k);
        if (size == 2 && !makes_no_subnormals(least_exponent_of(w, a, live, bytes), exponent)) {
            widen_instead(*piece, top);
            break;
        }
        multiply_tile_row(piece, b, tiles_of_a(w->widened, rows_of(a, 0), live, rows, bytes), top, rows, size);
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
