"""Forebay as RMM's resource. DeviceBuffer and cuDF allocate through the same one."""

import rmm

import forebay.rmm

forebay.rmm.install()

resource = rmm.mr.get_per_device_resource(0)
with forebay.tag("table"):
    address = resource.allocate(1 << 20)
print(forebay.Pool.default("cuda:0").tags()["table"])
resource.deallocate(address, 1 << 20)
