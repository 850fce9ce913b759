/* Another plug-in, named by FLAWED_BASE, with the one flaw that FLAW names. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "forebay/plugin.h"

static forebay_plugin base;

static forebay_status Misaligned(int device, forebay_memory_kind kind, size_t bytes,
                                 void** pointer) {
  const forebay_status status = base.allocate(device, kind, bytes, pointer);
  *pointer = (char*)*pointer + 8;
  return status;
}

static forebay_status Offsets(int device, forebay_memory_kind kind, size_t bytes, void** pointer) {
  static uintptr_t used[2];
  (void)kind;
  *pointer = (void*)(4096 + used[device]);
  used[device] += (bytes + 4095) / 4096 * 4096;
  return FOREBAY_OK;
}

static forebay_status Leaks(int device, forebay_memory_kind kind, void* pointer, size_t bytes) {
  (void)device, (void)kind, (void)pointer, (void)bytes;
  return FOREBAY_OK;
}

static forebay_status Crashes(int device, size_t* free_bytes, size_t* total_bytes) {
  base.memory_info(device, free_bytes, total_bytes);
  abort();
}

static forebay_status Hangs(int device, size_t* free_bytes, size_t* total_bytes) {
  pause();
  return base.memory_info(device, free_bytes, total_bytes);
}

static forebay_status DoesNotStart(int* count) {
  *count = 0;
  return FOREBAY_DEVICE_ERROR;
}

static const char* NoDriver(void) { return "the driver is too old"; }

static forebay_status OddChunk(int device, forebay_plugin_traits* traits) {
  (void)device;
  traits->min_chunk = 100;
  return FOREBAY_OK;
}

static forebay_status DoesNotWait(int device, forebay_stream stream, void* event) {
  (void)device, (void)stream, (void)event;
  return FOREBAY_OK;
}

static forebay_status AlwaysComplete(int device, void* event, int* complete) {
  (void)device, (void)event;
  *complete = 1;
  return FOREBAY_OK;
}

static int Is(const char* flaw) { return strcmp(getenv("FLAW"), flaw) == 0; }

const forebay_plugin* forebay_plugin_entry(void) {
  static forebay_plugin plugin;
  const forebay_plugin* (*entry)(void) = NULL;
  *(void**)&entry = dlsym(dlopen(getenv("FLAWED_BASE"), RTLD_NOW), "forebay_plugin_entry");
  plugin = base = *entry();
  plugin.name = "flawed";
  if (Is("no table")) return NULL;
  if (Is("newer")) plugin.abi_version = FOREBAY_PLUGIN_ABI + 1;
  if (Is("no version")) plugin.abi_version = 0;
  if (Is("no name")) plugin.name = NULL;
  if (Is("built-in name")) plugin.name = "cuda";
  if (Is("same name")) plugin.name = base.name;
  if (Is("no free")) plugin.free = NULL;
  if (Is("part of streams")) plugin.wait_event = DoesNotWait;
  if (Is("no driver")) plugin.start = DoesNotStart, plugin.last_error = NoDriver;
  if (Is("odd chunk")) plugin.get_traits = OddChunk;
  if (Is("misaligned")) plugin.allocate = Misaligned, plugin.free = Leaks;
  if (Is("offsets")) plugin.allocate = Offsets, plugin.free = Leaks;
  if (Is("leaks")) plugin.free = Leaks;
  if (Is("crashes")) plugin.memory_info = Crashes;
  if (Is("hangs")) plugin.memory_info = Hangs;
  if (Is("does not wait")) plugin.wait_event = DoesNotWait;
  if (Is("always complete")) plugin.query_event = AlwaysComplete;
  return &plugin;
}
