/* Pictures of layouts: which thread or bank holds each element of a tile, and where the pads lie. */
#ifndef NAIAD_GPU_DRAWING_H
#define NAIAD_GPU_DRAWING_H

#include "ir/type.h"
#include "support/text.h"

typedef enum { DRAW_TEXT, DRAW_COLORED_TEXT, DRAW_SVG } Medium;

/* `layout` is as `print_layout` writes one, or else as `arrange_buffer` takes one. */
void draw_layout(Text *out, const Type *tile, const char *layout, Medium medium);

#endif
