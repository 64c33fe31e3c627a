/* encode TRACE.ktr ROUNDS
 *
 * Prints the processor's nanoseconds for each call or op to encode and compress them, and to give
 * the same structs to zstd at level 3. Neither writes a file, or looks up names, shapes and stacks.
 */
#include <zstd.h>

#include "base/array.h"
#include "bench.h"
#include "ktr.h"

static ARRAY(struct ktr_call) calls;
static ARRAY(struct ktr_op) ops;

static ssize_t read_file(void *file, void *bytes, size_t size)
{
    return (ssize_t)fread(bytes, 1, size, file);
}

static void load(const char *path)
{
    struct error err;
    FILE *file = fopen(path, "rb");
    struct ktr_reader *reader = ktr_reader_new(read_file, file);
    REQUIRE(file && reader);
    array_heap_budget_bytes = SIZE_MAX;
    for (const struct ktr_record *record; (record = ktr_reader_next(reader));) {
        REQUIRE(record->type != KTR_CALL || ARRAY_PUSH(calls, &err, record->call));
        REQUIRE(record->type != KTR_OP || ARRAY_PUSH(ops, &err, record->op));
    }
    REQUIRE(ktr_reader_status(reader)->clean_exit && calls.count > 0);
    ktr_reader_free(reader);
    fclose(file);
}

static int discard(void *context, const void *bytes, size_t size)
{
    (void)context, (void)bytes, (void)size;
    return 0;
}

static void encode(void)
{
    struct ktr_writer *writer = ktr_writer_new(discard, NULL);
    REQUIRE(writer);
    ARRAY_EACH (call, calls)
        ktr_writer_append(writer, KTR_CALL, call);
    ARRAY_EACH (op, ops)
        ktr_writer_append(writer, KTR_OP, op);
    REQUIRE(ktr_writer_finish(writer) == 0);
    ktr_writer_free(writer);
}

static void compress(ZSTD_CCtx *zstd, const void *bytes, size_t size)
{
    static char block[1 << 17];
    ZSTD_inBuffer in = {bytes, size, 0};
    for (size_t left = 1; left > 0;) {
        ZSTD_outBuffer out = {block, sizeof block, 0};
        left = ZSTD_compressStream2(zstd, &out, &in, ZSTD_e_end);
        REQUIRE(!ZSTD_isError(left));
    }
}

static void compress_raw(void)
{
    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    REQUIRE(zstd && !ZSTD_isError(ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, 3)));
    compress(zstd, calls.at, calls.count * sizeof *calls.at);
    compress(zstd, ops.at, ops.count * sizeof *ops.at);
    ZSTD_freeCCtx(zstd);
}

static double time_per_event(void (*work)(void))
{
    int64_t start_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    work();
    return (double)(read_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) /
           (double)(calls.count + ops.count);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    load(argv[1]);
    for (int rounds = count_from(argv[2]); rounds > 0; rounds--) {
        double encode_ns = time_per_event(encode);
        printf("%.2f %.2f\n", encode_ns, time_per_event(compress_raw));
    }
    return 0;
}
