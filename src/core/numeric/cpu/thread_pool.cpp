#include "core/numeric/cpu/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#if __has_include(<pthread.h>)
#include <pthread.h>
#endif

namespace assay::numeric::cpu {
namespace {

struct PoolJob {
  const std::function<void(std::int64_t)>& task;
  std::int64_t count;
  std::atomic<std::int64_t> next = 0;

  void drain() {
    for (std::int64_t i = next++; i < count; i = next++) task(i);
  }
};

class ThreadPool {
 public:
  // A caller that finds the pool in use does its own work.
  void run(PoolJob& job, int helpers) {
    const std::unique_lock turn(turn_, std::try_to_lock);
    if (turn) offer(job, helpers);
    job.drain();
    if (turn) withdraw();
  }

 private:
  void offer(PoolJob& job, int helpers) {
    grow_to(helpers);
    {
      const std::lock_guard lock(mutex_);
      job_ = &job;
      seats_ = helpers;
    }
    for (int i = 0; i < helpers; ++i) offered_.notify_one();
  }

  // Waits only for threads that took a seat, so a busy machine never delays a job that is already done.
  void withdraw() {
    std::unique_lock lock(mutex_);
    seats_ = 0;
    left_.wait(lock, [this] { return working_ == 0; });
  }

  void grow_to(int size) {
    try {
      for (; size_ < size; ++size_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // At the system's limit on threads, the job runs on those there are.
    }
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      offered_.wait(lock, [this] { return seats_ > 0; });
      --seats_;
      ++working_;
      PoolJob* job = job_;
      lock.unlock();
      job->drain();
      lock.lock();
      if (--working_ == 0) left_.notify_one();
    }
  }

  std::mutex turn_;
  int size_ = 0;
  std::mutex mutex_;
  std::condition_variable offered_;
  std::condition_variable left_;
  PoolJob* job_ = nullptr;
  int seats_ = 0;
  int working_ = 0;
};

// Never destroyed: its threads outlive static destructors.
ThreadPool& shared_pool() {
  static ThreadPool* pool = new ThreadPool;
#if __has_include(<pthread.h>)
  // A forked child inherits the pool's locks and none of its threads.
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { pool = new ThreadPool; });
#endif
  return *pool;
}

}  // namespace

void parallel_for(std::int64_t count, int threads, const std::function<void(std::int64_t)>& task) {
  PoolJob job{task, count};
  const auto helpers = static_cast<int>(std::min<std::int64_t>(threads, count) - 1);
  if (helpers > 0) {
    shared_pool().run(job, helpers);
  } else {
    job.drain();
  }
}

}  // namespace assay::numeric::cpu
