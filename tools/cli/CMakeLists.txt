add_executable(forebay_cli
  command_line.cpp device_flags.cpp device_summary.cpp flags.cpp help.cpp job_reader.cpp main.cpp
  option_flags.cpp options_in_force.cpp output_file.cpp progress.cpp text.cpp trace_input.cpp
  trace_output.cpp
  commands/check_device.cpp commands/config.cpp commands/convert.cpp commands/devices.cpp
  commands/fit.cpp commands/replay.cpp commands/report.cpp commands/run.cpp commands/stress.cpp
  commands/top.cpp commands/trim.cpp commands/tune.cpp
  jobs/job.cpp jobs/overview.cpp jobs/screen.cpp
  run/environment.cpp run/program.cpp run/summary.cpp run/supervisor.cpp)
forebay_configure_target(forebay_cli)
# Only this source includes CLI11. That is slow to compile, so an edit elsewhere must not repeat it.
set_source_files_properties(flags.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(forebay_cli PROPERTIES OUTPUT_NAME forebay)
target_link_libraries(forebay_cli PRIVATE
  forebay forebay_conformance forebay_policies forebay_process forebay_replay forebay_report
  forebay_stress forebay_tune absl::flags_marshalling CLI11::CLI11 nlohmann_json::nlohmann_json
  ${CMAKE_DL_LIBS})
# What `forebay run` needs, so that building the command builds them.
add_dependencies(forebay_cli ${FOREBAY_PRELOAD_TARGETS})
