#include "tests/pools/partner.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tests/pools/fixture.h"

namespace forebay::test {
namespace {

class Servant {
 public:
  explicit Servant(const std::string& backend) : device_(OpenDevice(backend)) {}

  void Obey(Partner::Message& message) {
    switch (message.verb) {
      case Partner::Verb::kImport:
        imports_.push_back(
            std::make_unique<ImportedBuffer>(device_, message.handle, stream_.get()));
        message.value = static_cast<int64_t>(imports_.back()->size());
        break;
      case Partner::Verb::kRead:
        message.value = ReadBack(device_, At(message).data(), At(message).size(), stream_.get());
        break;
      case Partner::Verb::kFill:
        Check(forebay_fill(device_.get(), At(message).data(), message.value, At(message).size(),
                           stream_.get()));
        break;
      case Partner::Verb::kClose:
        imports_.at(message.index).reset();
        break;
      case Partner::Verb::kExport:
        own_ = Buffer(pool_, message.value * kMiB, stream_.get());
        Check(forebay_fill(device_.get(), own_.data(), 77, own_.size(), stream_.get()));
        message.handle = own_.share(stream_.get());
        stream_.synchronize();
        break;
    }
  }

 private:
  const ImportedBuffer& At(const Partner::Message& message) { return *imports_.at(message.index); }

  const Device device_;
  const Stream stream_{device_};
  const Pool pool_{device_, "own", "backing=pages"};
  Buffer own_;
  std::vector<std::unique_ptr<ImportedBuffer>> imports_;
};

void Require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

}  // namespace

int RunAsPartner(const std::string& backend) {
  Servant servant(backend);
  for (Partner::Message message; read(STDIN_FILENO, &message, sizeof message) == sizeof message;) {
    try {
      servant.Obey(message);
    } catch (const Error& error) {
      message.status = error.status();
    }
    if (write(STDIN_FILENO, &message, sizeof message) != sizeof message) return 1;
  }
  return 0;
}

Partner::Partner(const std::string& backend) {
  int ends[2];
  Require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0, "socketpair failed");
  socket_ = ends[0];
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  const char* arguments[] = {
      "/proc/self/exe", kPartnerFlag.data(), backend.c_str(),
      nullptr};  // NOLINT(bugprone-suspicious-stringview-data-usage): a literal
  const int error =
      posix_spawn(&pid_, arguments[0], &actions, nullptr, const_cast<char**>(arguments), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  Require(error == 0, "posix_spawn failed");
}

Partner::~Partner() {
  close(socket_);
  if (pid_ == 0) return;
  int status = -1;
  waitpid(pid_, &status, 0);
  EXPECT_EQ(status, 0) << "the partner did not exit cleanly";
}

void Partner::Send(const Message& request) const {
  Require(send(socket_, &request, sizeof request, MSG_NOSIGNAL) == sizeof request,
          "the partner is gone");
}

bool Partner::HasAnswered(int within_ms) const {
  pollfd watched{socket_, POLLIN, 0};
  return poll(&watched, 1, within_ms) > 0;
}

Partner::Message Partner::Receive() const {
  Message answer;
  Require(read(socket_, &answer, sizeof answer) == sizeof answer, "the partner is gone");
  return answer;
}

Partner::Message Partner::Ask(const Message& request) const {
  Send(request);
  const Message answer = Receive();
  Require(answer.status == FOREBAY_OK, forebay_status_name(answer.status));
  return answer;
}

int64_t Partner::Import(const forebay_share_handle& handle) const {
  return Ask({.handle = handle}).value;
}

forebay_status Partner::TryImport(const forebay_share_handle& handle) const {
  Send({.handle = handle});
  return Receive().status;
}

void Partner::Kill() {
  kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), nullptr, 0);
}

}  // namespace forebay::test
