#include "base/background.h"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <utility>

namespace winnow {

struct Background::Pool : boost::asio::thread_pool {
  using thread_pool::thread_pool;
};

Background::Background(size_t threads) : pool_(std::make_unique<Pool>(threads)) {}

Background::~Background() { finish(); }

void Background::post(std::function<void()> job) { boost::asio::post(*pool_, std::move(job)); }

void Background::finish() { pool_->join(); }

}  // namespace winnow
