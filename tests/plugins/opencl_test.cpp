// The OpenCL plug-in under a program with its own context and queues.

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>

#include <array>
#include <stdexcept>

#include "tests/plugins/reuse_rules.h"

namespace forebay::test {
namespace {

void CheckCl(cl_int result) {
  if (result != CL_SUCCESS) throw std::runtime_error("OpenCL error " + std::to_string(result));
}

cl_command_queue Native(forebay_stream stream) { return static_cast<cl_command_queue>(stream); }

class OpenClQueues {
 public:
  static constexpr char kBackend[] = "opencl";

  OpenClQueues() {
    LoadPlugin(OPENCL_PLUGIN);
    cl_platform_id platform = nullptr;
    CheckCl(clGetPlatformIDs(1, &platform, nullptr));
    CheckCl(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device_, nullptr));
    context_ = clCreateContext(nullptr, 1, &device_, nullptr, nullptr, nullptr);
  }

  forebay_stream New(cl_queue_properties flags = 0) {
    const std::array<cl_queue_properties, 3> properties = {CL_QUEUE_PROPERTIES, flags, 0};
    return clCreateCommandQueueWithProperties(context_, device_, properties.data(), nullptr);
  }
  forebay_stream OutOfOrder() { return New(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE); }
  static void Drop(forebay_stream stream) { CheckCl(clReleaseCommandQueue(Native(stream))); }

  void Hold(forebay_stream stream) {
    gate_ = clCreateUserEvent(context_, nullptr);
    CheckCl(clEnqueueBarrierWithWaitList(Native(stream), 1, &gate_, nullptr));
  }
  void Release() { CheckCl(clSetUserEventStatus(gate_, CL_COMPLETE)); }

  static void Fill(forebay_stream stream, void* block, uint8_t value, size_t bytes) {
    CheckCl(clEnqueueSVMMemFill(Native(stream), block, &value, 1, bytes, 0, nullptr, nullptr));
    CheckCl(clFlush(Native(stream)));
  }
  static void CopyOut(forebay_stream stream, void* to, const void* block, size_t bytes) {
    CheckCl(clEnqueueSVMMemcpy(Native(stream), CL_FALSE, to, block, bytes, 0, nullptr, nullptr));
  }
  static void Wait(forebay_stream stream) { CheckCl(clFinish(Native(stream))); }

 private:
  cl_device_id device_ = nullptr;
  cl_context context_ = nullptr;
  cl_event gate_ = nullptr;
};

}  // namespace

INSTANTIATE_TYPED_TEST_SUITE_P(OpenCl, OwnQueues, OpenClQueues);

}  // namespace forebay::test
