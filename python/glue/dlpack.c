// Shared ownership of a block, and its export through DLPack. A consumer may call a tensor's
// deleter on any thread, or after the interpreter has gone, so no deleter touches Python.

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

#include "forebay/forebay.h"
#include "python/glue/glue.h"

// The layouts of dlpack.h, version 1.0, with its small structs spelled out.
typedef struct {
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t ndim;
  uint8_t type_code;
  uint8_t type_bits;
  uint16_t type_lanes;
  int64_t* shape;
  int64_t* strides;
  uint64_t byte_offset;
} Tensor;

typedef struct LegacyTensor {
  Tensor tensor;
  void* context;
  void (*deleter)(struct LegacyTensor*);
} LegacyTensor;

typedef struct VersionedTensor {
  uint32_t major_version;
  uint32_t minor_version;
  void* context;
  void (*deleter)(struct VersionedTensor*);
  uint64_t flags;
  Tensor tensor;
} VersionedTensor;

enum { kUnsignedTypeCode = 1 };
static const char kLegacyName[] = "dltensor";
static const char kVersionedName[] = "dltensor_versioned";

struct SharedBlock {
  atomic_size_t shares;
  void* pointer;
  int64_t size;
};

// All that one export allocates. It is the `context` of its tensor.
typedef struct {
  union {
    LegacyTensor legacy;
    VersionedTensor versioned;
  };
  int64_t shape;
  int64_t stride;
  SharedBlock* block;
} Export;

SharedBlock* forebay_python_share_create(void* pointer, size_t bytes) {
  SharedBlock* block = malloc(sizeof *block);
  if (block != NULL)
    *block = (SharedBlock){.shares = 1, .pointer = pointer, .size = (int64_t)bytes};
  return block;
}

void forebay_python_share_drop(SharedBlock* block) {
  if (block == NULL || atomic_fetch_sub(&block->shares, 1) > 1) return;
  forebay_free(block->pointer);
  free(block);
}

static void EndExport(Export* exported) {
  forebay_python_share_drop(exported->block);
  free(exported);
}

static void DeleteLegacy(LegacyTensor* tensor) { EndExport(tensor->context); }
static void DeleteVersioned(VersionedTensor* tensor) { EndExport(tensor->context); }

// A consumer that takes the tensor renames the capsule, and calls the deleter itself.
static void DestroyCapsule(PyObject* capsule) {
  const char* name = PyCapsule_IsValid(capsule, kLegacyName) ? kLegacyName : kVersionedName;
  if (PyCapsule_IsValid(capsule, name)) EndExport(PyCapsule_GetPointer(capsule, name));
}

PyObject* forebay_python_dlpack_capsule(SharedBlock* block, int32_t device_type, int32_t device_id,
                                        int versioned) {
  Export* exported = malloc(sizeof *exported);
  if (exported == NULL) return PyErr_NoMemory();
  atomic_fetch_add(&block->shares, 1);
  *exported = (Export){.shape = block->size, .stride = 1, .block = block};

  const Tensor tensor = {.data = block->pointer,
                         .device_type = device_type,
                         .device_id = device_id,
                         .ndim = 1,
                         .type_code = kUnsignedTypeCode,
                         .type_bits = 8,
                         .type_lanes = 1,
                         .shape = &exported->shape,
                         .strides = &exported->stride};
  if (versioned) {
    exported->versioned = (VersionedTensor){
        .major_version = 1, .context = exported, .deleter = DeleteVersioned, .tensor = tensor};
  } else {
    exported->legacy =
        (LegacyTensor){.tensor = tensor, .context = exported, .deleter = DeleteLegacy};
  }

  PyObject* capsule =
      PyCapsule_New(exported, versioned ? kVersionedName : kLegacyName, DestroyCapsule);
  if (capsule == NULL) EndExport(exported);
  return capsule;
}
