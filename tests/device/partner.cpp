#include "tests/device/partner.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace forebay::test {
namespace {

constexpr char kSocketVariable[] = "FOREBAY_TEST_PARTNER";

void Require(bool condition, const char* failure) {
  if (!condition) throw std::runtime_error(failure);
}

pid_t RunThisTestAgain(int socket, int output) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  std::string program = "/proc/self/exe";
  std::string filter = std::string("--gtest_filter=") + test.test_suite_name() + "." + test.name();
  const std::array<char*, 3> arguments = {program.data(), filter.data(), nullptr};

  std::string variable = std::string(kSocketVariable) + "=" + std::to_string(socket);
  std::vector<char*> environment = {variable.data()};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    // Shards, repeats and reports are the first process's business.
    if (!std::string_view(*entry).starts_with("GTEST_")) environment.push_back(*entry);
  }
  environment.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, socket);  // keeps it open
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawn(&child, program.c_str(), &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  Require(error == 0, "cannot start the second process");
  return child;
}

}  // namespace

Partner::Partner() : Channel(-1) {
  if (const char* number = std::getenv(kSocketVariable)) {
    is_second_ = true;
    socket_ = std::stoi(number);
  } else {
    std::array<int, 2> ends{};
    Require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0, "no socket");
    socket_ = ends[0];
    output_ = memfd_create("output", MFD_CLOEXEC);
    second_ = RunThisTestAgain(ends[1], output_);
    close(ends[1]);
  }
  const timeval patience = {.tv_sec = 60, .tv_usec = 0};
  setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
}

Partner::~Partner() {
  close(socket_);
  if (second_ != 0) Join();
  if (output_ >= 0) close(output_);
}

void Partner::Join() {
  int status = -1;
  waitpid(std::exchange(second_, 0), &status, 0);
  std::string output(static_cast<size_t>(lseek(output_, 0, SEEK_END)), '\0');
  EXPECT_GE(pread(output_, output.data(), output.size(), 0), 0);
  EXPECT_EQ(status, 0) << "in the second process:\n" << output;
}

void Partner::Kill() {
  ASSERT_NE(second_, 0);
  kill(second_, SIGKILL);
  waitpid(std::exchange(second_, 0), nullptr, 0);
}

}  // namespace forebay::test
