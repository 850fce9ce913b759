// libforebay_preload.so.
