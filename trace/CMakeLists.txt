# The reader stands alone, so that the benchmarks can feed other allocators with it.
forebay_library(forebay_trace
  SOURCES byte_source.cpp csv.cpp line_reader.cpp names.cpp reader.cpp recording.cpp
          trace_assembler.cpp trace_builder.cpp
          formats/forebay_csv.cpp formats/pickle.cpp formats/torch_snapshot.cpp
          formats/torch_stacks.cpp
  DEPS forebay_device absl::flat_hash_map absl::strings ZLIB::ZLIB)

forebay_library(forebay_replay
  SOURCES capacity_search.cpp player.cpp replay.cpp target.cpp
  DEPS forebay forebay_policies forebay_trace absl::memory Threads::Threads)
