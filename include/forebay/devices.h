/* Naming, describing and adding devices. docs/devices.md explains them. */
#ifndef FOREBAY_DEVICES_H_
#define FOREBAY_DEVICES_H_

#include "forebay/forebay.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Targets ---- */

typedef enum forebay_os {
  FOREBAY_OS_LINUX = 0,
  FOREBAY_OS_WINDOWS = 1,
  FOREBAY_OS_MACOS = 2
} forebay_os;

/* The first two are hosts. */
typedef enum forebay_arch {
  FOREBAY_ARCH_X86 = 0,
  FOREBAY_ARCH_ARM = 1,
  FOREBAY_ARCH_NVIDIA = 2,
  FOREBAY_ARCH_HIP = 3,
  FOREBAY_ARCH_SYCL = 4,
  FOREBAY_ARCH_SIM = 5,
  FOREBAY_ARCH_PLUGIN = 6
} forebay_arch;

/* What a device can do beyond memory, streams and events. */
typedef enum forebay_feature {
  FOREBAY_FEATURE_COPIES = 1 << 0,
  FOREBAY_FEATURE_DEVICE_EVENTS = 1 << 1,
  FOREBAY_FEATURE_VIRTUAL_MEMORY = 1 << 2,
  FOREBAY_FEATURE_GRAPHS = 1 << 3,
  FOREBAY_FEATURE_PEERS = 1 << 4,
  FOREBAY_FEATURE_SHARING = 1 << 5,
  FOREBAY_FEATURE_PINNED = 1 << 6,
  FOREBAY_FEATURE_MANAGED = 1 << 7,
  FOREBAY_FEATURE_ON_CHIP = 1 << 8
} forebay_feature;

#define FOREBAY_NO_INDEX (-1)

/* A plain value, which never grows. Making, comparing and printing one touches no driver. */
typedef struct forebay_target {
  forebay_os os;
  forebay_arch arch;
  int32_t bits;      /* 32 or 64 */
  int32_t index;     /* of the device, or FOREBAY_NO_INDEX */
  uint32_t features; /* a sum of forebay_feature */
  char plugin[32];   /* its name, for FOREBAY_ARCH_PLUGIN; else "" */
} forebay_target;

/* Reads [OS-BITS-]NAME[:INDEX][+FEATURE]..., as in "cuda:1", "hip+graphs" or "windows-32-x86". A
 * NAME that is not built in is taken for a plug-in's. OS is linux, windows or macos, and BITS is 32
 * or 64; both default to this machine's. The built-in names are x86, arm, host (whichever this is),
 * cuda or nvidia, hip, sycl and sim. With no INDEX it is the calling thread's current device. */
FOREBAY_API forebay_status forebay_parse_target(const char* text, forebay_target* target);

#define FOREBAY_TARGET_TEXT_SIZE 256

/* Writes the shortest text that parses to the target. */
FOREBAY_API forebay_status forebay_print_target(const forebay_target* target,
                                                char text[FOREBAY_TARGET_TEXT_SIZE]);

/* A total order, as strcmp's is. */
FOREBAY_API int forebay_compare_targets(const forebay_target* a, const forebay_target* b);

FOREBAY_API forebay_target forebay_host_target(void);

/* The current device of the first back end that is available: cuda, hip, the plug-ins, then sycl.
 * Failing those, the host. It opens drivers. */
FOREBAY_API forebay_status forebay_best_target(forebay_target* target);

/* With the device's index, and all of its features. */
FOREBAY_API forebay_status forebay_get_target(forebay_device* device, forebay_target* target);

/* The index of this thread's current device of the target's architecture. A host has none, which is
 * FOREBAY_NO_INDEX. */
FOREBAY_API forebay_status forebay_get_current_device(const forebay_target* target, int32_t* index);

/* On cuda and hip it is the vendor's own current device. For a host it does nothing; any other
 * target with no index is FOREBAY_INVALID_ARGUMENT. */
FOREBAY_API forebay_status forebay_set_current_device(const forebay_target* target);

/* ---- Properties ---- */

#define FOREBAY_UNKNOWN (-1)

/* What the device cannot tell, or has no notion of, is FOREBAY_UNKNOWN, or "" for text. Answers to
 * questions are 1 or 0. A few are worked out:
 *
 * - fp16 and bf16, on cuda and hip, follow from the compute capability. On hip, bf16 is unknown for
 *   gfx90x and gfx10.
 * - dnn_library counts a copy inside a Python package only once that is loaded.
 * - runtime_version is, on cuda, that of the shared runtime that the program has loaded, if any. On
 *   sycl it is that of the module's build.
 * - warp_size, on sycl, is the sub-group size, if there is only one. */
typedef struct forebay_properties {
  char name[256];
  char driver_version[64];
  char runtime_version[64];
  int64_t memory_bytes;
  int64_t compute_major;
  int64_t compute_minor;
  int64_t multiprocessors;
  int64_t threads_per_block;
  int64_t threads_per_multiprocessor;
  int64_t blocks_per_multiprocessor;
  int64_t registers_per_multiprocessor;
  int64_t shared_bytes_per_block;
  int64_t warp_size;
  int64_t preferred_vector_width; /* in floats */
  int64_t grid_limits[3];
  int64_t block_limits[3];
  int64_t fp16;
  int64_t bf16;
  int64_t cooperative_launch;
  int64_t dnn_library; /* the loader finds cuDNN, MIOpen or oneDNN */
  int64_t shares_host_memory;
} forebay_properties;

FOREBAY_API forebay_status forebay_get_properties(forebay_device* device,
                                                  forebay_properties* properties,
                                                  size_t properties_size);

/* ---- On-chip memory ----
 *
 * These need FOREBAY_FEATURE_ON_CHIP. A getter gives what was last set through Forebay. A setter
 * makes `ignored`, unless that is NULL, 1 if the hardware takes no notice of the setting. */

typedef enum forebay_bank_size {
  FOREBAY_BANKS_DEFAULT = 0,
  FOREBAY_BANKS_FOUR_BYTES = 1,
  FOREBAY_BANKS_EIGHT_BYTES = 2
} forebay_bank_size;

typedef enum forebay_cache_preference {
  FOREBAY_PREFER_NONE = 0,
  FOREBAY_PREFER_SHARED = 1,
  FOREBAY_PREFER_L1 = 2,
  FOREBAY_PREFER_EQUAL = 3
} forebay_cache_preference;

FOREBAY_API forebay_status forebay_get_bank_size(forebay_device* device, forebay_bank_size* size);
FOREBAY_API forebay_status forebay_set_bank_size(forebay_device* device, forebay_bank_size size,
                                                 int32_t* ignored);

/* `kernel` is the device's own handle, such as a CUfunction. NULL stands for all the kernels that
 * have no preference of their own. */
FOREBAY_API forebay_status forebay_get_cache_preference(forebay_device* device, void* kernel,
                                                        forebay_cache_preference* preference);
FOREBAY_API forebay_status forebay_set_cache_preference(forebay_device* device, void* kernel,
                                                        forebay_cache_preference preference,
                                                        int32_t* ignored);

/* ---- More devices ---- */

/* Adds the back end in a shared library (see plugin.h), for good. Loading it again does nothing.
 * `name`, unless NULL, gets the back end's name. */
FOREBAY_API forebay_status forebay_load_plugin(const char* path, const char** name);

/* The device whose memory belongs to the context of a stream of yours, on a back end whose programs
 * make their own contexts. A context that Forebay has not seen becomes a further device. On CUDA,
 * NULL stands for the current context, and a GPU's primary context is the device of its number.
 * The devices of one GPU share its `limit`, and each takes the others' idle memory before it fails.
 */
FOREBAY_API forebay_status forebay_find_device_of_stream(const char* backend, forebay_stream stream,
                                                         forebay_device** device);

#ifdef __cplusplus
}
#endif

#endif /* FOREBAY_DEVICES_H_ */
