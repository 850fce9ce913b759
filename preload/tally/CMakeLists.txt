forebay_library(forebay_tally SOURCES tally.cpp DEPS forebay)
