/* Stands where compute-sanitizer and profilers do, and prints what NVTX tells it. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtMem.h>
#include <stdio.h>

#define NVTX_EXT_TYPES_GUARD
#include <nvtx3/nvtxDetail/nvtxExtTypes.h>

static void print_range(const char* verb, const nvtxMemVirtualRangeDesc_t* range) {
  printf("nvtx %s %p %zu\n", verb, range->ptr, range->size);
}

static nvtxMemHeapHandle_t add_heap(nvtxDomainHandle_t domain, const nvtxMemHeapDesc_t* heap) {
  const nvtxMemVirtualRangeDesc_t* range = heap->typeSpecificDesc;
  (void)domain;
  print_range("heap", range);
  return (nvtxMemHeapHandle_t)range->ptr;
}

static void remove_heap(nvtxDomainHandle_t domain, nvtxMemHeapHandle_t heap) {
  (void)domain;
  printf("nvtx unheap %p 0\n", (void*)heap);
}

static void add_regions(nvtxDomainHandle_t domain, const nvtxMemRegionsRegisterBatch_t* batch) {
  const nvtxMemVirtualRangeDesc_t* ranges = batch->regionDescElements;
  (void)domain;
  for (size_t i = 0; i < batch->regionCount; ++i) print_range("region", &ranges[i]);
}

static void remove_regions(nvtxDomainHandle_t domain,
                           const nvtxMemRegionsUnregisterBatch_t* batch) {
  (void)domain;
  for (size_t i = 0; i < batch->refCount; ++i) {
    printf("nvtx unregion %p 0\n", batch->refElements[i].pointer);
  }
}

static int push_range(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* range) {
  (void)domain;
  printf("push %s,%llu\n", range->message.ascii, (unsigned long long)range->payload.ullValue);
  return 0;
}

static int pop_range(nvtxDomainHandle_t domain) {
  (void)domain;
  puts("pop");
  return 0;
}

/* NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage): NVTX looks it up */
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  const NvtxExportTableCallbacks* callbacks = get_table(NVTX_ETID_CALLBACKS);
  NvtxFunctionTable slots = NULL;
  unsigned int size = 0;
  if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &slots, &size)) return 0;
  *slots[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push_range;
  *slots[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop_range;
  return 1;
}

/* NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage): NVTX looks it up */
int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t* module) {
  if (module->moduleId != NVTX_EXT_MODULEID_MEM) return 0;
  intptr_t* slots = module->segments[0].functionSlots;
  slots[NVTX3EXT_CBID_nvtxMemHeapRegister] = (intptr_t)add_heap;
  slots[NVTX3EXT_CBID_nvtxMemHeapUnregister] = (intptr_t)remove_heap;
  slots[NVTX3EXT_CBID_nvtxMemRegionsRegister] = (intptr_t)add_regions;
  slots[NVTX3EXT_CBID_nvtxMemRegionsUnregister] = (intptr_t)remove_regions;
  return 1;
}
