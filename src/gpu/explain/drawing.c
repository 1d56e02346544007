#include "gpu/explain/drawing.h"

#include <stdlib.h>
#include <string.h>

#include "gpu/lower/banks.h"

enum { MAX_CELLS = 1 << 16, PAD = -1, COLORS = 8, CELL_HEIGHT = 18, DIGIT_WIDTH = 7, MARGIN = 8 };

typedef struct {
    int number; /* a thread, a bank or PAD */
    int color;
    int gap; /* of a PAD, in elements */
} Cell;

typedef struct {
    VEC(Cell) cells;
    VEC(int) row_ends;
    const char *title, *legend;
} Picture;

static void add_element(Context *ctx, Picture *picture, const Type *tile, int index, Cell cell, int gap)
{
    PUSH(ctx, picture->cells, cell);
    if (gap)
        PUSH(ctx, picture->cells, (Cell){.number = PAD, .gap = gap});
    if ((index + 1) % tile->shape[tile->rank - 1] == 0)
        PUSH(ctx, picture->row_ends, picture->cells.count);
}

/* ---- Shared memory ---- */

static Picture picture_of_banks(Context *ctx, const Type *tile, const char *layout)
{
    Arrangement arrangement = arrange_buffer(ctx, NULL, tile, layout);
    int bytes = scalar_bytes(tile->scalar), count = type_elements(tile);
    Picture picture = {.title = format_string(ctx, "%s in %d bytes of shared memory", type_text(ctx, tile),
                                              arranged_bytes(&arrangement, tile)),
                       .legend = "Each element shows its bank; +n is n elements of padding."};
    for (int i = 0; i < count; i++) {
        int bank = (int)(arranged(&arrangement, offset_of_element(tile, i)) / BANK_BYTES % BANKS);
        uint32_t at = (uint32_t)(i * bytes), next = at + (uint32_t)bytes;
        int step = (int)(with_gaps(&arrangement.padding, next) - with_gaps(&arrangement.padding, at)) / bytes;
        add_element(ctx, &picture, tile, i, (Cell){bank, bank * COLORS / BANKS, 0}, i + 1 < count ? step - 1 : 0);
    }
    return picture;
}

/* ---- Registers ---- */

/* "axis:distance" or "-". */
static uint32_t read_bit(Context *ctx, const Type *tile, const char **at)
{
    if (**at == '-') {
        ++*at;
        return 0;
    }
    char *end;
    long axis = strtol(*at, &end, 10), distance = end > *at && *end == ':' ? strtol(end + 1, &end, 10) : 0;
    if (axis < 0 || axis >= tile->rank || distance < 1 || distance >= tile->shape[axis] ||
        !is_power_of_two((uint64_t)distance))
        fail(ctx, NULL, "'%.*s' is not an axis of %s and a power of two within it, such as 0:1",
             (int)strcspn(*at, " ,"), *at, type_text(ctx, tile));
    *at = end;
    return axis_bit(tile, (int)axis, trailing_zeros((uint64_t)distance));
}

/* Gives how many bits the group has. */
static int read_group(Context *ctx, const Type *tile, const char **at, const char *name, uint32_t *bits, int room)
{
    *at += strspn(*at, ", ");
    if (strncmp(*at, name, strlen(name)) != 0)
        return 0;
    *at += strlen(name);
    int count = 0;
    for (; *(*at += strspn(*at, " ")) && **at != ','; count++) {
        if (count == room)
            fail(ctx, NULL, "'%s' takes at most %d bits", name, room);
        bits[count] = read_bit(ctx, tile, at);
    }
    return count;
}

static Picture picture_of_threads(Context *ctx, const Type *tile, const char *text)
{
    if (!is_power_of_two((uint64_t)type_elements(tile)))
        fail(ctx, NULL, "a tile in registers has extents that are powers of two, unlike %s", type_text(ctx, tile));
    uint32_t registers[MAX_TILE_BITS] = {0}, thread[THREAD_BITS] = {0}, seen = 0, repeated = 0;
    const char *at = text;
    read_group(ctx, tile, &at, "registers", registers, MAX_TILE_BITS);
    int nlanes = read_group(ctx, tile, &at, "lanes", thread, LANE_BITS);
    int nwarps = read_group(ctx, tile, &at, "warps", thread + LANE_BITS, THREAD_BITS - LANE_BITS);
    for (int i = 0; i < MAX_TILE_BITS + THREAD_BITS; i++) {
        uint32_t bit = i < MAX_TILE_BITS ? registers[i] : thread[i - MAX_TILE_BITS];
        repeated |= seen & bit;
        seen |= bit;
    }
    if (*at || nlanes != LANE_BITS || repeated || seen != tile_mask(tile))
        fail(ctx, NULL, "'%s' does not give each bit of %s once to 'registers', five 'lanes' and 'warps'", text,
             type_text(ctx, tile));
    Picture picture = {
        .title = format_string(ctx, "%s in the registers of %d threads", type_text(ctx, tile), WARP_SIZE << nwarps),
        .legend = "Each element shows the first thread that holds it."};
    for (int index = 0; index < type_elements(tile); index++) {
        int number = 0;
        for (int i = 0; i < THREAD_BITS; i++)
            number |= (((uint32_t)index & thread[i]) != 0) << i;
        add_element(ctx, &picture, tile, index, (Cell){number, (number + number / COLORS) % COLORS, 0}, 0);
    }
    return picture;
}

/* ---- Media ---- */

static const char *label(Context *ctx, const Cell *cell)
{
    return cell->number == PAD ? format_string(ctx, "+%d", cell->gap) : format_string(ctx, "%d", cell->number);
}

static int label_width(Context *ctx, const Picture *picture)
{
    int width = 0;
    for (int i = 0; i < picture->cells.count; i++)
        width = max_int(width, (int)strlen(label(ctx, &picture->cells.items[i])));
    return width;
}

static void write_text(Text *out, const Picture *picture, bool is_colored)
{
    static const int backgrounds[COLORS] = {217, 223, 229, 157, 159, 153, 183, 218}; /* of a 256-colour terminal */
    int width = label_width(out->ctx, picture);
    text_printf(out, "%s\n%s\n\n", picture->title, picture->legend);
    for (int row = 0, i = 0; row < picture->row_ends.count; row++) {
        for (; i < picture->row_ends.items[row]; i++) {
            const Cell *cell = &picture->cells.items[i];
            if (is_colored && cell->number != PAD)
                text_printf(out, "\033[30;48;5;%dm %*s\033[0m", backgrounds[cell->color], width, label(out->ctx, cell));
            else
                text_printf(out, " %*s", width, label(out->ctx, cell));
        }
        text_add(out, "\n");
    }
}

static void write_svg(Text *out, const Picture *picture)
{
    static const char *const fills[COLORS] = {"#faa", "#fca", "#ffa", "#afa", "#aff", "#acf", "#caf", "#fac"};
    int width = DIGIT_WIDTH * (label_width(out->ctx, picture) + 1), widest = DIGIT_WIDTH * (int)strlen(picture->legend);
    for (int row = 0; row < picture->row_ends.count; row++)
        widest = max_int(widest, width * (picture->row_ends.items[row] - (row ? picture->row_ends.items[row - 1] : 0)));
    text_printf(
        out, "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='monospace' font-size='11'>\n",
        widest + 2 * MARGIN, CELL_HEIGHT * (picture->row_ends.count + 3) + MARGIN);
    text_add(out, "<rect width='100%' height='100%' fill='#fff'/>\n");
    text_printf(out, "<text x='%d' y='%d'>%s</text>\n", MARGIN, CELL_HEIGHT, picture->title);
    text_printf(out, "<text x='%d' y='%d'>%s</text>\n<g text-anchor='middle'>\n", MARGIN, 2 * CELL_HEIGHT,
                picture->legend);
    for (int row = 0, i = 0; row < picture->row_ends.count; row++) {
        for (int x = MARGIN, y = (row + 3) * CELL_HEIGHT; i < picture->row_ends.items[row]; i++, x += width) {
            const Cell *cell = &picture->cells.items[i];
            text_printf(out, "<rect x='%d' y='%d' width='%d' height='%d' fill='%s'/><text x='%d' y='%d'>%s</text>\n", x,
                        y, width - 1, CELL_HEIGHT - 1, cell->number == PAD ? "#ddd" : fills[cell->color], x + width / 2,
                        y + 2 * CELL_HEIGHT / 3, label(out->ctx, cell));
        }
    }
    text_add(out, "</g>\n</svg>\n");
}

void draw_layout(Text *out, const Type *tile, const char *layout, Medium medium)
{
    Context *ctx = out->ctx;
    if (!tile->rank || type_elements(tile) > MAX_CELLS)
        fail(ctx, NULL, "a drawing takes a tile of up to %d elements, not %s", MAX_CELLS, type_text(ctx, tile));
    Picture picture = (strstr(layout, "lanes") ? picture_of_threads : picture_of_banks)(ctx, tile, layout);
    if (medium == DRAW_SVG)
        write_svg(out, &picture);
    else
        write_text(out, &picture, medium == DRAW_COLORED_TEXT);
}
