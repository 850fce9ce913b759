// The checker against a model that forgets nothing: every piece of work, and its whole ancestry.
#include <array>
#include <bitset>
#include <map>
#include <random>
#include <set>

#include "tests/device/sim_fixture.h"

namespace forebay::test {
namespace {

constexpr size_t kSteps = 300;
constexpr size_t kCell = kPage / 4;  // buffers begin and end inside handles
constexpr size_t kCellsPerPage = kPage / kCell;
constexpr std::array<size_t, 7> kLayout = {0, 1, 2, 2, 0, 1, 0};  // the handle at each page
constexpr size_t kCells = kLayout.size() * kCellsPerPage;

using WorkSet = std::bitset<8 * kSteps>;

struct ModelStream {
  Stream handle = nullptr;
  WorkSet behind;  // all that precedes the next work
  WorkSet behind_last_work;
  bool alive = true;
};

struct ModelBuffer {
  size_t end = 0;
  std::set<size_t> streams;
};

class CheckerModel : public SimFixture {
 protected:
  // Plays a random program up to its first violation, and returns that.
  std::string Play(unsigned seed) {
    Begin(seed);
    for (size_t step = 0; step < kSteps; ++step) {
      std::string expected = Step();
      EXPECT_EQ(Found(), expected) << "seed " << seed << ", step " << step;
      if (!expected.empty()) return expected;
    }
    return "";
  }

 private:
  struct Model {
    std::vector<ModelStream> streams;
    std::array<size_t, 3> open = {0, 1, 2};
    std::array<WorkSet, 3> events;
    std::map<size_t, ModelBuffer> buffers;  // by first cell
    std::array<WorkSet, kCells> on;         // by physical cell
    std::array<WorkSet, kCells> through;    // by virtual cell
    WorkSet all;
    WorkSet observed;
  };

  void Begin(unsigned seed) {
    config.lag = 4;
    config.jitter = 4;
    config.seed = seed;
    Restart();
    random_.seed(seed);
    model_ = {};
    for (Handle& handle : handles_) handle = NewPage();
    std::vector<Handle> layout;
    layout.reserve(kLayout.size());
    for (const size_t index : kLayout) layout.push_back(handles_[index]);
    memory_ = Mapped(layout);
    for (Event& event : events_) event = Must(sim->CreateEvent());
    for (size_t i = 0; i < model_.open.size(); ++i)
      model_.streams.emplace_back().handle = NewStream();
  }

  size_t Below(size_t bound) { return random_() % bound; }
  Address AddressOf(size_t cell) const { return memory_.begin + cell * kCell; }
  static size_t Physical(size_t cell) {
    return kLayout[cell / kCellsPerPage] * kCellsPerPage + cell % kCellsPerPage;
  }

  std::string Step() {
    sim->Advance(1);
    size_t& open = model_.open[Below(model_.open.size())];
    const size_t choice = Below(20);
    if (choice < 6) return Acquire(open);
    if (choice < 10) UseOrRelease(open);
    if (choice == 10) return Remap();
    if (choice == 11) Replace(open);
    if (choice > 11) Order(model_.streams[open]);
    return "";
  }

  // Most violations are passed over, so that programs get long.
  bool Avoids(const std::string& violation) { return !violation.empty() && Below(30) > 0; }

  void Queue(ModelStream& stream) {
    const size_t work = model_.all.count();
    model_.all.set(work);
    stream.behind_last_work = stream.behind.set(work);
  }

  std::string Acquire(size_t index) {
    ModelStream& stream = model_.streams[index];
    const size_t begin = Below(kCells);
    const size_t end = std::min(kCells, begin + 1 + Below(6));
    std::set<size_t> taken;
    for (const auto& [first, buffer] : model_.buffers) {
      for (size_t cell = first; cell < buffer.end; ++cell) taken.insert(Physical(cell));
    }
    bool overlap = false;
    WorkSet earlier;
    for (size_t cell = begin; cell < end; ++cell) {
      overlap |= !taken.insert(Physical(cell)).second;
      earlier |= model_.on[Physical(cell)];
    }
    const bool early = (earlier & ~stream.behind & ~model_.observed).any();
    std::string expected = overlap ? "overlap" : "";
    if (early) expected += "early reuse";
    if ((overlap && early) || Avoids(expected)) return "";
    Do(sim->AcquireBuffer({AddressOf(begin), AddressOf(end)}, stream.handle));
    model_.buffers[begin] = {end, {index}};
    Queue(stream);
    return expected;
  }

  void UseOrRelease(size_t index) {
    if (model_.buffers.empty()) return;
    auto chosen = model_.buffers.begin();
    for (size_t skip = Below(model_.buffers.size()); skip > 0; --skip) ++chosen;
    auto& [begin, buffer] = *chosen;
    if (Below(3) == 0) {
      Do(sim->UseBuffer(AddressOf(begin), model_.streams[index].handle));
      buffer.streams.insert(index);
      Queue(model_.streams[index]);
      return;
    }
    Do(sim->ReleaseBuffer(AddressOf(begin)));
    for (const size_t user : buffer.streams) {
      ModelStream& stream = model_.streams[user];
      if (stream.alive) Queue(stream);
      for (size_t cell = begin; cell < buffer.end; ++cell) {
        model_.on[Physical(cell)] |= stream.behind_last_work;
        model_.through[cell] |= stream.behind_last_work;
      }
    }
    model_.buffers.erase(chosen);
  }

  std::string Remap() {
    const size_t page = Below(kLayout.size());
    const size_t begin = page * kCellsPerPage;
    const size_t end = begin + kCellsPerPage;
    std::string expected;
    for (size_t cell = begin; cell < end; ++cell) {
      if ((model_.through[cell] & ~model_.observed).any()) expected = "early unmap";
    }
    for (const auto& [first, buffer] : model_.buffers) {
      if (first < end && begin < buffer.end) expected = "live buffer";
    }
    if (Avoids(expected)) return "";
    const Range range = At(AddressOf(begin), kPage);
    Do(sim->Unmap(range));
    Do(sim->Map(range, handles_[kLayout[page]]));
    Do(sim->SetAccess(range));
    return expected;
  }

  void Replace(size_t& open) {
    Do(sim->DestroyStream(model_.streams[open].handle));
    model_.streams[open].alive = false;
    open = model_.streams.size();
    model_.streams.emplace_back().handle = NewStream();
  }

  void Order(ModelStream& stream) {
    const size_t index = Below(events_.size());
    Event event = events_[index];
    WorkSet& covered = model_.events[index];
    const size_t choice = Below(20);
    if (choice < 7) {
      Do(sim->RecordEvent(event, stream.handle));
      covered = stream.behind;
    } else if (choice < 14) {
      Do(sim->WaitEvent(stream.handle, event));
      stream.behind |= covered;
    } else if (choice < 17) {
      if (Complete(event)) model_.observed |= covered;
    } else if (choice < 19) {
      if (Must(sim->QueryStream(stream.handle))) model_.observed |= stream.behind;
    } else {
      Do(sim->RecordDeviceEvent(event));
      covered = model_.all;
    }
  }

  std::mt19937 random_;
  Model model_;
  Range memory_;
  std::array<Handle, 3> handles_{};
  std::array<Event, 3> events_{};
};

TEST_F(CheckerModel, RandomProgramsGetTheModelsVerdictAtEveryStep) {
  std::set<std::string> endings;
  for (unsigned seed = 0; seed < 1000 && !HasFailure(); ++seed) endings.insert(Play(seed));
  EXPECT_EQ(endings,
            (std::set<std::string>{"", "early reuse", "early unmap", "live buffer", "overlap"}));
}

}  // namespace
}  // namespace forebay::test
