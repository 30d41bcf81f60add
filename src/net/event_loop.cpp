#include "net/event_loop.h"

#include <pthread.h>
#include <spdlog/spdlog.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <exception>
#include <utility>

namespace winnow::net {

EventLoop::EventLoop(const char* thread_name) {
  // Asio opens its own descriptors for the first socket, and by then there may be none left.
  const Socket first_socket(context_);
  thread_ = std::thread([this] { run(); });
  pthread_setname_np(thread_.native_handle(), thread_name);
}

void EventLoop::run() {
  const auto keep_running = asio::make_work_guard(context_);
  while (!context_.stopped()) {
    try {
      context_.run();
    } catch (const std::exception& error) {
      spdlog::error("Dropped a connection: {}", error.what());
    }
  }
}

void EventLoop::adopt(Socket socket, Serve serve) {
  const Protocol protocol = socket.local_endpoint().protocol();
  ++connection_count_;
  Membership membership(this, [](EventLoop* loop) { --loop->connection_count_; });
  asio::post(context_, [this, protocol, descriptor = socket.release(), serve = std::move(serve),
                        membership = std::move(membership)]() mutable {
    serve(Socket(context_, protocol, descriptor), std::move(membership));
  });
}

void EventLoop::finish_with_round(std::shared_ptr<Participant> participant) {
  if (round_.empty()) asio::post(context_, [this] { finish_round(); });
  round_.push_back(std::move(participant));
}

void EventLoop::finish_round() {
  finishing_.swap(round_);
  for (const auto& participant : finishing_) participant->send_replies();
  for (const auto& participant : finishing_) participant->resume();
  finishing_.clear();
}

void EventLoop::stop() {
  context_.stop();
  if (thread_.joinable()) thread_.join();
}

}  // namespace winnow::net
