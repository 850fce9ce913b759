#include "allocator/fit/fit.h"

#include <map>
#include <random>

#include "tests/support/status.h"

namespace forebay {
namespace {

// Not aligned to its size, as a device's allocation is not.
constexpr Address kBase = 6 * kMiB;

// One chunk under one fit.
struct Arena {
  Arena(FitKind kind, size_t bytes)
      : fit(kind), range{kBase, kBase + bytes}, first(fit.nodes().Make(range)) {
    fit.Free(holes, first);
  }

  Block* Allocate(size_t bytes) { return fit.Allocate(holes, fit.BlockSize(bytes)); }
  void Free(Block* block) { fit.Free(holes, block); }

  std::vector<size_t> HoleSizes() const {
    std::vector<size_t> sizes;
    for (const Block* block = first; block != nullptr; block = block->after) {
      if (block->state == Block::State::kHole) sizes.push_back(block->size);
    }
    return sizes;
  }

  Fit fit;
  Holes holes;
  Range range;
  Block* first;
};

using ::testing::ElementsAre;

TEST(BestFit, TakesTheSmallestHoleThatFits) {
  Arena arena(FitKind::kBestFit, kGiB);
  std::vector<Block*> blocks;
  for (const size_t mib : {9, 1, 5, 1, 3, 1}) blocks.push_back(arena.Allocate(mib * kMiB));
  const Address five = blocks[2]->address;
  for (const int index : {0, 2, 4}) arena.Free(blocks[index]);
  EXPECT_EQ(arena.Allocate(4 * kMiB)->address, five);
}

TEST(BestFit, FindsAnExactFitThatSharesItsBinWithSmallerHoles) {
  Arena arena(FitKind::kBestFit, kGiB);
  const size_t wanted = (64 * kMiB) + 512;
  Block* exact = arena.Allocate(wanted);
  arena.Allocate(kMiB);
  Block* smaller = arena.Allocate(wanted - 256);
  arena.Allocate(kMiB);
  arena.Free(exact);
  arena.Free(smaller);
  EXPECT_EQ(arena.Allocate(wanted)->address, kBase);
}

TEST(BestFit, KeepsHolesOfDifferentSetsApartButCarvesAcrossThem) {
  Arena arena(FitKind::kBestFit, 8 * kMiB);
  Holes others;
  arena.fit.Free(others, arena.Allocate(4 * kMiB));
  EXPECT_THAT(arena.HoleSizes(), ElementsAre(4 * kMiB, 4 * kMiB));

  const Range middle{kBase + kMiB, kBase + (6 * kMiB)};
  EXPECT_EQ(arena.fit.Carve({arena.range, arena.first}, middle)->range(), middle);
  EXPECT_EQ(others.Find(kMiB)->size, kMiB);
  EXPECT_EQ(arena.holes.Find(kMiB)->size, 2 * kMiB);
  EXPECT_OK(arena.fit.ValidateChain(arena.first, arena.range));
}

TEST(Buddy, HalvesABlockAndMergesItAgain) {
  Arena arena(FitKind::kBuddy, 16 * kMiB);
  Block* block = arena.Allocate(kMiB + 1);
  EXPECT_EQ(block->size, 2 * kMiB);
  EXPECT_THAT(arena.HoleSizes(), ElementsAre(2 * kMiB, 4 * kMiB, 8 * kMiB));
  arena.Free(block);
  EXPECT_THAT(arena.HoleSizes(), ElementsAre(16 * kMiB));
}

TEST(Buddy, DoesNotMergeNeighboursThatAreNotBuddies) {
  Arena arena(FitKind::kBuddy, 4 * kMiB);
  std::array<Block*, 4> blocks{};
  for (Block*& block : blocks) block = arena.Allocate(kMiB);
  arena.Free(blocks[1]);
  arena.Free(blocks[2]);
  EXPECT_EQ(arena.Allocate(2 * kMiB), nullptr);
}

TEST(Buddy, CoversAChunkThatIsNoPowerOfTwoWithSeveralRoots) {
  EXPECT_THAT(Arena(FitKind::kBuddy, 22 * kMiB).HoleSizes(),
              ElementsAre(16 * kMiB, 4 * kMiB, 2 * kMiB));
}

TEST(Fit, ValidationNoticesAMissedMergeAndAWrongBin) {
  Arena arena(FitKind::kBestFit, 8 * kMiB);
  Block* block = arena.Allocate(kMiB);
  arena.holes.Insert(block);
  EXPECT_THAT(arena.fit.ValidateChain(arena.first, arena.range),
              test::FailsWith(FOREBAY_INTERNAL_ERROR, "IsHoleOf"));
  block->size *= 2;
  EXPECT_THAT(arena.holes.Validate(), test::FailsWith(FOREBAY_INTERNAL_ERROR, "BinOf"));
}

// The model is only the live ranges; it works out what is free from them.
class Model {
 public:
  Model(FitKind kind, Range range) : buddy_(kind == FitKind::kBuddy), range_(range) {}

  std::map<Address, Block*> live;

  std::vector<Range> Gaps() const {
    std::vector<Range> gaps;
    Address next = range_.begin;
    for (const auto& [address, block] : live) {
      gaps.push_back({next, address});
      next = block->end();
    }
    gaps.push_back({next, range_.end});
    return gaps;
  }

  // The size of the smallest gap in which `size` can lie, or 0.
  size_t SmallestGapFor(size_t size) const {
    size_t smallest = 0;
    for (const Range gap : Gaps()) {
      const Address begin = buddy_ ? kBase + RoundUp(gap.begin - kBase, size) : gap.begin;
      if (begin + size <= gap.end && (smallest == 0 || gap.size() < smallest)) {
        smallest = gap.size();
      }
    }
    return smallest;
  }

  size_t GapAround(Range range) const {
    for (const Range gap : Gaps()) {
      if (gap.begin <= range.begin && range.end <= gap.end) return gap.size();
    }
    return 0;
  }

 private:
  bool buddy_;
  Range range_;
};

void AllocateOne(Arena& arena, Model& model, std::mt19937_64& random) {
  const size_t size =
      arena.fit.BlockSize(RoundUp(kMinBlock + (random() >> (40 + random() % 10)), 256));
  const size_t alignment = random() % 8 == 0 ? size_t{1} << (9 + random() % 12) : 1;
  const size_t best = model.SmallestGapFor(size);
  Block* block = alignment > 1 ? arena.fit.AllocateAligned(arena.holes, {size, alignment})
                               : arena.Allocate(size);
  if (block == nullptr) {
    if (alignment == 1) {
      ASSERT_EQ(best, 0) << "a request of " << size << " had room";
    }
    return;
  }
  ASSERT_EQ(block->size, size);
  ASSERT_EQ(block->address % alignment, 0);
  const size_t gap = model.GapAround(block->range());
  ASSERT_GT(gap, 0) << "the block overlaps another, or leaves the chunk";
  if (alignment == 1 && !arena.fit.is_buddy()) {
    ASSERT_LE(gap, best + (best / 32)) << "not within a bin of the best fit";
  }
  model.live[block->address] = block;
}

class FitProperty : public ::testing::TestWithParam<FitKind> {};

TEST_P(FitProperty, AgreesWithAModelAtEveryStep) {
  for (int seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    Arena arena(GetParam(), (50 + (random() % 50)) * kMiB);
    const std::vector<size_t> holes_when_empty = arena.HoleSizes();
    Model model(GetParam(), arena.range);
    for (int step = 0; step < 1500; ++step) {
      if (model.live.empty() || random() % 100 < 55) {
        ASSERT_NO_FATAL_FAILURE(AllocateOne(arena, model, random));
      } else {
        const auto index = static_cast<ptrdiff_t>(random() % model.live.size());
        arena.Free(model.live.extract(std::next(model.live.begin(), index)).mapped());
      }
      ASSERT_OK(arena.fit.ValidateChain(arena.first, arena.range));
      ASSERT_EQ(test::Must(arena.holes.Validate()), arena.HoleSizes().size());
    }
    for (const auto& [address, block] : model.live) arena.Free(block);
    EXPECT_EQ(arena.HoleSizes(), holes_when_empty);
  }
}

INSTANTIATE_TEST_SUITE_P(, FitProperty, ::testing::Values(FitKind::kBestFit, FitKind::kBuddy),
                         [](const auto& test) {
                           return test.param == FitKind::kBuddy ? "buddy" : "best_fit";
                         });

}  // namespace
}  // namespace forebay
