// Legacy IPC. The first process writes 1 in a block; the second checks that, and writes 2.

#include <array>
#include <bit>
#include <sstream>

#include "tests/preload/gpu/program.h"

namespace forebay::preload_test {
namespace {

using HandleWords = std::array<uint64_t, sizeof(cuda::IpcMemoryHandle) / sizeof(uint64_t)>;

enum class Importer { kPreloaded, kStranger, kStrangerThatMayBeRefused };

void Import(const Gpu& gpu, Importer importer) {
  std::istringstream message(Message());
  size_t bytes = 0;
  HandleWords words{};
  message >> bytes;
  for (uint64_t& word : words) message >> word;
  const auto handle = std::bit_cast<cuda::IpcMemoryHandle>(words);

  char* block = nullptr;
  char* again = nullptr;
  const Result opened = gpu.open_block(&block, handle, cuda::kIpcLazyPeerAccess);
  if (opened != Result::kSuccess && importer == Importer::kStrangerThatMayBeRefused) return;
  MUST(opened);
  MUST(gpu.open_block(&again, handle, cuda::kIpcLazyPeerAccess));
  EXPECT_EQ(again - block, 0);
  EXPECT_SUCCESS(gpu.close_block(again));
  EXPECT_TRUE(gpu.Holds(block, bytes, 1));
  gpu.Write(block, bytes, 2);
  EXPECT_SUCCESS(gpu.close_block(block));
}

void Share(const Gpu& gpu, Importer importer) {
  if (!Message().empty()) {
    Import(gpu, importer);
    return;
  }
  for (const size_t bytes : {size_t{1000}, (2 * kMiB) + 1}) {
    char* neighbour = gpu.Allocate(bytes);
    char* block = gpu.Allocate(bytes);
    cuda::IpcMemoryHandle handle;
    gpu.Write(neighbour, bytes, 3);
    gpu.Write(block, bytes, 1);
    MUST(gpu.export_block(&handle, block));
    std::string message = std::to_string(bytes);
    for (const uint64_t word : std::bit_cast<HandleWords>(handle))
      message += " " + std::to_string(word);
    RunSecondProcess(message, importer == Importer::kPreloaded);
    if (importer != Importer::kStrangerThatMayBeRefused) {
      EXPECT_TRUE(gpu.Holds(block, bytes, 2));
    }
    EXPECT_TRUE(gpu.Holds(neighbour, bytes, 3));
    EXPECT_SUCCESS(gpu.free(block));
  }
}

PROGRAM_TEST(Ipc, AnyBlockCanBeSharedBetweenTwoProcessesUnderForebay, .as_the_driver = true) {
  Share(gpu, Importer::kPreloaded);
}

PROGRAM_TEST(Ipc, AnImporterWithoutForebayNeverGetsTheWrongBytes) {
  Share(gpu, Importer::kStrangerThatMayBeRefused);
}

PROGRAM_TEST(Ipc, AnOptionServesAnImporterWithoutForebay, .options = "ipc=native",
             .as_the_driver = true) {
  Share(gpu, Importer::kStranger);
}

PROGRAM_TEST(Ipc, AForeignAddressAndADamagedHandleAreRefused, .as_the_driver = true) {
  cuda::IpcMemoryHandle handle;
  char* block = nullptr;
  EXPECT_NE(gpu.open_block(&block, handle, cuda::kIpcLazyPeerAccess), Result::kSuccess);
  EXPECT_EQ(gpu.export_block(&handle, &handle), cuda::kInvalidValue);
  EXPECT_EQ(gpu.close_block(gpu.Allocate(1000)), cuda::kInvalidValue);
  stand_in::TakeRefusals();
}

}  // namespace
}  // namespace forebay::preload_test
