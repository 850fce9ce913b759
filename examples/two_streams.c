/* Shares a block between two streams. Usage: two_streams [DEVICE], such as cuda:0. */
#include <forebay/forebay.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void Check(forebay_status status) {
  if (status == FOREBAY_OK) return;
  fprintf(stderr, "%s: %s\n", forebay_status_name(status), forebay_last_error());
  exit(EXIT_FAILURE);
}

int main(int argc, char** argv) {
  forebay_device* device;
  forebay_pool* pool;
  forebay_stream copy;
  forebay_stream compute;
  Check(forebay_find_device(argc > 1 ? argv[1] : "sim", &device));
  Check(forebay_default_pool(device, &pool));
  Check(forebay_stream_create(device, 0, &copy));
  Check(forebay_stream_create(device, 0, &compute));

  for (int step = 0; step < 100; ++step) {
    void* batch;
    Check(forebay_allocate(pool, 64 << 20, copy, &batch));
    /* Here: fill the batch on `copy`, make `compute` wait for that, and launch kernels on it. */
    Check(forebay_record_stream(batch, compute));
    /* The kernels may still be running. The block is reused only once they are done. */
    Check(forebay_free(batch));
    Check(forebay_stream_synchronize(device, compute));
  }

  forebay_stats stats;
  Check(forebay_get_stats(pool, &stats, sizeof stats));
  printf("%" PRIu64 " allocations from %" PRIu64 " MiB\n", stats.allocations,
         stats.peak_reserved_bytes >> 20);

  Check(forebay_stream_destroy(device, copy));
  Check(forebay_stream_destroy(device, compute));
  return EXIT_SUCCESS;
}
