/* Turns one field of a frame's rows into a column's bytes, and back. Private to tracefmt. */
#ifndef KTR_COLUMNS_H
#define KTR_COLUMNS_H

#include "layout.h"

/* One frame's rows while they are coded. Rows count from one here, so that row zero can stand for
 * "no such row" and hold the value zero. A zeroed table is ready for ktr_table_start. */
struct ktr_table {
    const struct ktr_layout *layout;
    char *rows;
    uint32_t count;
    uint16_t before[KTR_LESS_MASK + 1][KTR_MAX_ROWS + 1]; /* the row to subtract, by coding */
    uint16_t order[2][KTR_MAX_ROWS];                      /* as stored: plain, then grouped */
    uint16_t scratch[2 * KTR_MAX_ROWS];
    uint64_t values[KTR_MAX_ROWS + 1], stored[KTR_MAX_ROWS];
};

/* A column holds the first byte of every varint, then every second byte, and so on. Bytes of one
 * plane are alike, so each compresses best with a Huffman code of its own. */
struct ktr_planes {
    uint32_t sizes[KTR_MAX_VARINT_BYTES];
    uint8_t bytes[KTR_MAX_ROWS * KTR_MAX_VARINT_BYTES];
};

/* Starts on at most KTR_MAX_ROWS rows. Then every column of the layout must be encoded, or every
 * one decoded, in order. */
void ktr_table_start(struct ktr_table *table, const struct ktr_layout *layout, void *rows,
                     uint32_t count);

/* Returns the column's size, or zero if all its values are zero and it can be left out. */
size_t ktr_column_encode(struct ktr_table *table, const struct ktr_column *column,
                         struct ktr_planes *planes);

/* Sets the field in every row, from zero; `bytes` is NULL for a column that was left out. Returns
 * false if the coding is not allowed or the bytes are not one varint for each row. */
bool ktr_column_decode(struct ktr_table *table, const struct ktr_column *column, uint64_t coding,
                       const uint8_t *bytes, size_t size);

#endif
