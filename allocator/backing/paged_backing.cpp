#include "allocator/backing/paged_backing.h"

namespace forebay {

PagedBacking::PagedBacking(MemoryDriver& driver, Fit& fit, CoarsePages& coarse,
                           const Settings& settings, size_t device_bytes)
    : driver_(driver),
      pages_(driver, fit, coarse, settings, device_bytes),
      views_(driver, fit, pages_, settings.granularity) {}

std::optional<Range> PagedBacking::RegionAt(Address address) const {
  const std::optional<Range> reservation = pages_.ReservationAt(address);
  return reservation ? reservation : views_.ReservationAt(address);
}

void PagedBacking::ReleaseWithin(Runs idle, size_t bytes, size_t most) {
  std::vector<Page> pages = pages_.ChooseFree(idle, bytes);
  std::erase_if(pages, [&](const Page& page) {
    if (page.range.size() > most) return true;
    most -= page.range.size();
    return false;
  });
  views_.Forget(pages);
  pages_.Remove(idle, pages);
  for (const Page& page : pages) driver_.Release(page.handle, page.range.size());
  views_.Evict(SaturatingSub(kViewHandlesWhileGrowing * pages_.count(), 1), kMaxViews);
}

std::vector<Physical> PagedBacking::Surrender(PoolGuard& guard, Runs idle, size_t bytes,
                                              size_t most) {
  std::vector<Page> pages;
  for (const Page& page : pages_.ChooseFree(idle, bytes)) {
    if (page.range.size() > most || page.where != Residence::kDevice) break;
    most -= page.range.size();
    pages.push_back(page);
  }
  if (pages.empty()) return {};
  views_.Forget(pages);
  pages_.Remove(idle, pages);

  std::vector<MemoryDriver::Handle> handles(pages.size());
  std::ranges::transform(pages, handles.begin(), &Page::handle);
  const DriverSection unlocked(guard);
  return driver_.Disown(handles);
}

}  // namespace forebay
