forebay_library(forebay_analysis
  SOURCES failure.cpp message.cpp option_list.cpp overflow.cpp setup.cpp
  DEPS forebay_replay nlohmann_json::nlohmann_json)

add_subdirectory(report)

forebay_library(forebay_tune
  SOURCES tune/candidates.cpp tune/choice.cpp tune/tune.cpp
  DEPS forebay_analysis)
