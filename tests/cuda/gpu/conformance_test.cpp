// The conformance suite on whichever driver the loader finds.

#include "tests/device/conformance.h"

#include "device/cuda/cuda_backend.h"

namespace forebay::test {
namespace {

std::unique_ptr<Subject> MakeSubject() { return std::make_unique<Subject>(MakeCudaBackend()); }

INSTANTIATE_TEST_SUITE_P(
    Gpu, Conformance,
    testing::Values(Candidate{
        .name = "cuda", .make = MakeSubject, .copies = Has::kYes, .graphs = Has::kYes}),
    NameOf);

}  // namespace
}  // namespace forebay::test
