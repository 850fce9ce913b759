// The interposer for one vendor's driver. It only composes the parts.
//
// Each part is handed the ones that it uses, all of which are declared before it. The table in
// entry_points.h names the part that handles each of the driver's functions.
//
// It stands in front of CUDA's driver and not its runtime, since nvcc links the runtime statically.
// For HIP it stands in front of the runtime. The folders are:
//
//   stubs/     The preloaded library: a stub for each entry point, and the lookups that lead there
//   driver/    The drivers' types, and the calls that the interposer makes itself
//   contexts/  The device that serves each context and stream; their ends; captures; peer access
//   memory/    Allocating and freeing; what is passed through; the default pool; queries and IPC
//   copies/    Copies and fills, and the other ways to make one between GPUs
#pragma once

#include <tuple>

#include "preload/gpu/contexts/lifetimes.h"
#include "preload/gpu/copies/copies.h"
#include "preload/gpu/memory/allocator.h"
#include "preload/gpu/memory/deallocator.h"
#include "preload/gpu/memory/queries.h"

namespace forebay::preload {

class Interposer {
 public:
  // Unless it `serves`, it passes every call through.
  Interposer(const Vendor& vendor, bool serves)
      : vendor_(vendor), contexts_(vendor, captures_, serves) {}

  const Vendor& vendor() const { return vendor_; }

  template <class Part>
  Part& part() {
    return std::get<Part&>(std::tie(contexts_, streams_, peers_, hints_, ipc_, queries_,
                                    default_pool_, passthrough_, allocator_, deallocator_, copies_,
                                    lifetimes_));
  }

 private:
  const Vendor& vendor_;

  Captures captures_{vendor_};
  Contexts contexts_;
  Streams streams_{vendor_, contexts_, captures_};
  PeerAccess peers_{vendor_, contexts_};

  ChargeTable charges_;
  BlockMetadata metadata_;
  ManagedHints hints_{vendor_};
  DirectMemory direct_{contexts_};
  Ipc ipc_{vendor_, contexts_, direct_, metadata_};
  Queries queries_{vendor_, contexts_, ipc_, metadata_};
  DefaultPool default_pool_{vendor_, contexts_, peers_};
  Passthrough passthrough_{vendor_, contexts_, ipc_, charges_};
  Allocator allocator_{vendor_, contexts_, streams_, captures_, default_pool_, passthrough_};
  Deallocator deallocator_{vendor_,   contexts_, streams_,      captures_, peers_,
                           metadata_, hints_,    default_pool_, charges_};

  StagedCopies staging_;
  CrossDeviceCopies cross_device_{vendor_, contexts_, streams_, captures_, peers_, ipc_, staging_};
  Copies copies_{vendor_, cross_device_};

  Lifetimes lifetimes_{vendor_,
                       contexts_,
                       captures_,
                       {&streams_, &captures_, &peers_, &charges_, &metadata_, &ipc_, &hints_,
                        &default_pool_, &staging_}};
};

}  // namespace forebay::preload
