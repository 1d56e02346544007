/* The product of matrices, for vector_routines.inc. A piece of b is packed into panels. Then a few rows of a, mostly
 * read where they lie, meet each panel. Widths, pitches and places within a row are in bytes. */
#include "cpu/dot_operands.inc"

/* ---- Micro-kernels ---- */

/* A block of rows of a. */
typedef struct {
    Rows rows, ahead;       /* the second will be needed next */
    const void *ends;       /* if not NULL, the last step of each row, side by side */
    const uint32_t *excess; /* in each row's sums, for a kernel that makes one */
} Factors;

typedef struct {
    char *out;
    const char *c;   /* NULL for zeros */
    ptrdiff_t pitch; /* of both */
    Factors a;
    ptrdiff_t depth; /* in steps */
    const void *panel;
    const void *start; /* one row, with which the sums of each begin; or NULL */
} RowBlock;

typedef void MicroKernel(const RowBlock *block, ptrdiff_t rows, ptrdiff_t width);

static const char zero_row[PIECE_DEPTH * sizeof(double)] = {0};

#define Element float
#define Vector Floats
#define Sums Floats
#define ADD_PRODUCT ADD_PRODUCT_F32
#define Results Floats
#define RESULTS(sums, excess) (sums)
#define NEUTRAL (-0.0F)
#define NAMED(name) name##_f32
#include "cpu/dot_kernel.inc"

#define Element double
#define Vector Doubles
#define Sums Doubles
#define ADD_PRODUCT ADD_PRODUCT_F64
#define Results Doubles
#define RESULTS(sums, excess) (sums)
#define NEUTRAL (-0.0)
#define NAMED(name) name##_f64
#include "cpu/dot_kernel.inc"

_Static_assert(PIECE_DEPTH *INT8_MIN *INT8_MIN <= 1 << 24, "fp32 sums a piece's products of bytes exactly");
#define Element float
#define Vector Floats
#define Sums Floats
#define ADD_PRODUCT ADD_PRODUCT_F32
#define Results Unsigneds
#define RESULTS(sums, excess) ((Unsigneds) __builtin_convertvector(sums, Words))
#define NEUTRAL 0.0F
#define NAMED(name) name##_widened_bytes
#include "cpu/dot_kernel.inc"

/* ---- Bands of rows ---- */

/* A piece of b, packed. */
typedef struct {
    MicroKernel *multiply;
    const char *data, *start;
    ptrdiff_t depth, width;
} Panels;

/* Some columns and steps of a dot. */
typedef struct {
    CpuDot dot;
    ptrdiff_t pitch; /* of the sums */
} Piece;

TARGET_INLINE ptrdiff_t panel_width(ptrdiff_t left)
{
    return left >= PANEL_BYTES ? PANEL_BYTES : left >= 2 * VECTOR_BYTES ? 2 * VECTOR_BYTES : VECTOR_BYTES;
}

/* Two blocks of four rows keep the multipliers busier than one of six and two of one. */
TARGET_INLINE ptrdiff_t block_height(ptrdiff_t rows_left)
{
    return rows_left >= BLOCK_ROWS && rows_left != 8 ? BLOCK_ROWS : rows_left >= 4 ? 4 : 1;
}

/* The last columns, which do not fill a vector. */
static TARGET void multiply_edge(MicroKernel *multiply, RowBlock block, ptrdiff_t rows, ptrdiff_t width)
{
    char sums[BLOCK_ROWS][VECTOR_BYTES] = {{0}}, *out = block.out;
    ptrdiff_t pitch = block.pitch;
    for (ptrdiff_t r = 0; block.c && r < rows; r++)
        memcpy(sums[r], block.c + r * pitch, (size_t)width);
    block.c = block.out = (char *)sums;
    block.pitch = VECTOR_BYTES;
    multiply(&block, rows, VECTOR_BYTES);
    for (ptrdiff_t r = 0; r < rows; r++)
        memcpy(out + r * pitch, sums[r], (size_t)width);
}

/* One block of the piece's rows, from `top` on, which lie at `a`. */
TARGET_INLINE void multiply_panels(const Piece *piece, const Panels *b, Factors a, ptrdiff_t top, ptrdiff_t rows)
{
    RowBlock block = {.pitch = piece->pitch, .a = a, .depth = b->depth};
    for (ptrdiff_t left = 0, width; left < b->width; left += width) {
        width = panel_width(b->width - left);
        block.out = (char *)piece->dot.out + top * piece->pitch + left;
        block.c = piece->dot.c ? (const char *)piece->dot.c + top * piece->pitch + left : NULL;
        block.panel = b->data + left * b->depth;
        block.start = b->start ? b->start + left : NULL;
        if (width <= b->width - left)
            b->multiply(&block, rows, width);
        else
            multiply_edge(b->multiply, block, rows, b->width - left);
    }
}

/* The rows of a that count as zeros. One stands for all. Its product is zero too, unless b holds an infinity or a NaN.
 */
static TARGET void multiply_zeros(const Piece *piece, Panels b)
{
    const CpuDot *dot = &piece->dot;
    char product[WIDEST_PIECE] = {0};
    const Factors zeros = {{zero_row, 0}, {zero_row, 0}, NULL, (const uint32_t[BLOCK_ROWS]){0}};
    if (dot->a.element != CPU_INT8) {
        int size = (int)sum_bytes(dot->a.element);
        copy_strided(product, size, size == 8 ? (void *)&(double){-0.0} : &(float){-0.0F}, 0, dot->n, size);
        multiply_panels(&(Piece){{.out = product, .c = product}, 0}, &b, zeros, 0, 1);
    }
    b.start = product;
    b.depth = 0;
    for (ptrdiff_t top = dot->rows, rows; top < dot->m; top += rows) {
        rows = block_height(dot->m - top);
        multiply_panels(piece, &b, zeros, top, rows);
    }
}

/* The last two pieces share their steps, so that neither is too short to pay for a pass over the sums. */
TARGET_INLINE ptrdiff_t piece_depth(ptrdiff_t left, ptrdiff_t most)
{
    return left <= most ? left : lesser(round_up(left / 2, CACHE_LINE), most);
}

TARGET_INLINE Piece columns_of(const Piece *whole, ptrdiff_t first, ptrdiff_t end)
{
    Piece piece = *whole;
    CpuDot *dot = &piece.dot;
    ptrdiff_t skipped = first * sum_bytes(dot->a.element);
    dot->n = (int)(end - first);
    dot->columns = max_int((int)(lesser(dot->columns, end) - first), 0);
    dot->b = submatrix(dot->b, 0, first);
    dot->out = (char *)dot->out + skipped;
    dot->c = dot->c ? (const char *)dot->c + skipped : NULL;
    return piece;
}

TARGET_INLINE void multiply_pieces(const Piece *whole, ptrdiff_t depth, ptrdiff_t width,
                                   void (*multiply)(const Piece *piece))
{
    const CpuDot *dot = &whole->dot;
    ptrdiff_t most_columns = dot->a.element == CPU_FP64 ? width / 8 : width / 4;
    Piece slab = *whole;
    for (ptrdiff_t done = 0; done < dot->k; done += slab.dot.k, slab.dot.c = dot->out) {
        slab.dot.k = (int)piece_depth(dot->k - done, depth);
        slab.dot.a = submatrix(dot->a, 0, done);
        slab.dot.b = submatrix(dot->b, done, 0);
        for (ptrdiff_t first = 0; first < dot->n; first += most_columns) {
            Piece piece = columns_of(&slab, first, lesser(first + most_columns, dot->n));
            multiply(&piece);
        }
    }
}

/* ---- Dots in fp32 and fp64, to which narrower operands are widened ---- */

/* Row by row, since each may lie on a page of its own. `width` is a multiple of PANEL_BYTES. */
TARGET_INLINE void pack_rows(char *packed, const char *row, ptrdiff_t down, ptrdiff_t depth, ptrdiff_t width)
{
    for (ptrdiff_t k = 0; k < depth && width; k++, row += down) {
        for (ptrdiff_t left = 0; left < width; left += PANEL_BYTES) {
            UNROLLED(v, BLOCK_VECTORS) {
                if (v * VECTOR_BYTES % CACHE_LINE == 0)
                    prefetch((const Words *)(row + left) + v, ROWS_AHEAD * down);
                ((Words *)(packed + left * depth + k * PANEL_BYTES))[v] = ((const Words *)(row + left))[v];
            }
        }
    }
}

TARGET_INLINE void pack_floats(char *packed, const CpuDot *dot, ptrdiff_t size)
{
    Workspace *w = dot->workspace;
    CpuMatrix b = dot->b;
    if (element_bytes(b.element) != size)
        b = stage_matrix(w->widened, b, dot->k, dot->columns);
    ptrdiff_t live = dot->columns * size, left = b.across == 1 ? live - live % PANEL_BYTES : 0;
    pack_rows(packed, b.data, b.down * size, dot->k, left);
    for (ptrdiff_t width; left < dot->n * size; left += width) {
        width = panel_width(dot->n * size - left);
        char *panel = packed + left * dot->k;
        if (b.down == 1 && width <= live - left) {
            transpose_rows(panel, width / size, submatrix(b, 0, left / size).data, b.across, (int)(width / size),
                           dot->k, (int)size);
            continue;
        }
        memset(panel, 0, (size_t)(dot->k * width));
        for (ptrdiff_t k = 0; k < dot->k && left < live; k++)
            stage_row(panel + k * width, submatrix(b, k, left / size), lesser(width, live - left) / size);
    }
}

TARGET_INLINE void multiply_floats(const Piece *piece, MicroKernel *multiply, ptrdiff_t size)
{
    const CpuDot *dot = &piece->dot;
    bool is_packed, is_staged = element_bytes(dot->a.element) != size || dot->a.across != 1;
    char *packed = place_piece(dot, 1, (uint64_t)(dot->k * round_up(dot->n * size, VECTOR_BYTES)), &is_packed);
    if (!is_packed)
        pack_floats(packed, dot, size);
    Panels b = {multiply, packed, NULL, dot->k, dot->n * size};
    for (ptrdiff_t top = 0, rows; top < dot->rows; top += rows) {
        rows = is_staged ? lesser(dot->rows - top, PIECE_ROW_BYTES / size) : dot->rows;
        CpuMatrix a = submatrix(dot->a, top, 0);
        if (is_staged)
            a = stage_band(dot->workspace, a, rows, dot->k);
        for (ptrdiff_t done = 0, height; done < rows; done += height) {
            height = block_height(rows - done);
            multiply_panels(piece, &b, (Factors){rows_of(a, done), rows_of(a, done + height), NULL, NULL}, top + done,
                            height);
        }
    }
    if (dot->rows < dot->m)
        multiply_zeros(piece, b);
}

static TARGET void multiply_widened(const Piece *piece)
{
    if (piece->dot.a.element == CPU_FP64)
        multiply_floats(piece, multiply_block_f64, sizeof(double));
    else
        multiply_floats(piece, piece->dot.a.element == CPU_INT8 ? multiply_block_widened_bytes : multiply_block_f32,
                        sizeof(float));
}

#ifdef HAS_NARROW_DOTS
#include "cpu/dot_narrow.inc"
#endif
#ifdef HAS_TILES
#include "cpu/dot_tiles.inc"
#endif

/* The size of the pieces, and what multiplies each. */
typedef struct {
    ptrdiff_t depth, width;
    void (*multiply)(const Piece *piece);
} Method;

TARGET_INLINE Method method_for(const CpuDot *dot)
{
#ifdef HAS_TILES
    if (dot->a.element == CPU_BF16 && dot->b.element == CPU_BF16 && can_use_tiles())
        return (Method){2 * PIECE_DEPTH, WIDEST_PIECE, multiply_bf16_tiles};
    if (dot->a.element == CPU_INT8 && can_use_tiles())
        return (Method){4 * PIECE_DEPTH, WIDEST_PIECE, multiply_int8_tiles};
#endif
#ifdef HAS_NARROW_DOTS
    if (dot->a.element == CPU_BF16 && dot->b.element == CPU_BF16 && __builtin_cpu_supports("avx512bf16"))
        return (Method){2 * PIECE_DEPTH, WIDEST_PIECE, multiply_bf16s};
    if (dot->a.element == CPU_INT8 && __builtin_cpu_supports("avx512vnni"))
        return (Method){4 * PIECE_DEPTH, WIDEST_PIECE, multiply_int8s};
#endif
    (void)dot;
    return (Method){PIECE_DEPTH, PIECE_ROW_BYTES, multiply_widened};
}

static TARGET void multiply_columns(const Piece *whole, ptrdiff_t first, ptrdiff_t end)
{
    Piece piece = columns_of(whole, first, end);
    Method method = method_for(&whole->dot);
    multiply_pieces(&piece, method.depth, method.width, method.multiply);
}

static TARGET bool has_nan(const Piece *whole, ptrdiff_t column)
{
    const CpuDot *dot = &whole->dot;
    bool found = false;
    for (ptrdiff_t i = 0; i < dot->m && dot->a.element != CPU_INT8; i++) {
        const void *row = (const char *)dot->out + i * whole->pitch;
        found |= dot->a.element == CPU_FP64 ? isnan(((const double *)row)[column]) : isnan(((const float *)row)[column]);
    }
    return found;
}

/* One of b's columns of zeros shows whether they add anything, as they do if a holds an infinity or a NaN. */
static TARGET void multiply_whole(const Piece *whole)
{
    const CpuDot *dot = &whole->dot;
    ptrdiff_t done = lesser(round_up(max_int(dot->columns, 0) + 1, LANES), dot->n), size = sum_bytes(dot->a.element);
    multiply_columns(whole, 0, done);
    if (done == dot->n)
        return;
    if (has_nan(whole, done - 1)) {
        multiply_columns(whole, done, dot->n);
        return;
    }
    for (ptrdiff_t at = done * size; at < dot->m * whole->pitch && dot->c != dot->out; at += whole->pitch)
        copy_run((char *)dot->out + at, size, dot->c ? (const char *)dot->c + at : zero_row, dot->c ? size : 0,
                 (int)(dot->n - done), (int)size);
}

static TARGET void multiply_any(const CpuDot *dot)
{
    if (dot->k)
        multiply_whole(&(Piece){*dot, dot->n * sum_bytes(dot->a.element)});
}

/* Partial sums must not pass through the array, since another program may be storing the same tile. A dot of bf16 may
 * turn to fp32 on its way. */
static TARGET int multiply_into(const CpuDot *dot, void *array, int64_t pitch, int m, int n)
{
    if (!dot->k || dot->c || dot->k > (dot->a.element == CPU_INT8 ? method_for(dot).depth : PIECE_DEPTH))
        return false;
    CpuDot part = {array, dot->a, dot->b, NULL, m, n, dot->k, min_int(dot->rows, m), min_int(dot->columns, n), dot->workspace};
    multiply_whole(&(Piece){part, pitch * sum_bytes(dot->a.element)});
    return true;
}

static TARGET void defer_dot(CpuDot *pending, const CpuDot *dot)
{
    const void *c = pending->out ? pending->out : pending->c;
    multiply_any(pending);
    *pending = *dot;
    pending->c = c;
    if (!can_wait(dot)) {
        multiply_any(pending);
        pending->k = 0;
    }
}
