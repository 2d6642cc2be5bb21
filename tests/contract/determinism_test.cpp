// A call gives the same bits every time, whatever ran before it or runs beside it.
#include <thread>

#include "core/runtime/schedule.hpp"
#include "tests/cases/matmul.hpp"
#include "tests/harness/samples.hpp"

namespace quern::test {
namespace {

using Determinism = SampleTest;
QUERN_TEST_SAMPLES(Determinism);

TEST_P(Determinism, HoldsAfterACallThatLeavesNanInScratch) {
  const detail::ForcedSchedule force(GetParam().schedule);
  for (const bool has_options : {false, true}) {
    const Problem problem = GetParam().problem(has_options);
    Problem dirty = problem;
    for (Input& input : dirty.inputs) {
      if (is_floating(input.type)) input.values = poisoned(input.values.extents);
    }
    const Trial trial(problem, GetParam().layouts());
    const Trial dirtying(dirty, GetParam().layouts());

    trial.run();
    ASSERT_TRUE(trial.verdict());
    const std::vector<Bytes> first = trial.results();
    for (int repeat = 1; repeat <= (on_gpu() ? 100 : 5); ++repeat) {
      trial.restore();
      dirtying.run();
      trial.run();
      ASSERT_TRUE(trial.results() == first) << problem.options << ", repeat " << repeat;
    }
  }
}

TEST(SplitSums, AddTheirPartsInOneOrder) {
  const Problem problem = random_product(ElementType::float32, 19, 70, 8200);
  const Trial trial(problem, {padded});
  const detail::ForcedSchedule force("split");
  trial.run();
  ASSERT_TRUE(trial.verdict());
  const Bytes first = trial.output().bytes();
  for (int repeat = 1; repeat <= (on_gpu() ? 100 : 10); ++repeat) {
    trial.run();
    ASSERT_TRUE(trial.output().bytes() == first) << "repeat " << repeat;
  }
}

/// Has one host thread for each of `instances` run every sample, all at the same time.
void expect_threads_agree(const std::vector<Instance>& instances) {
  const std::vector<Sample> samples = available_samples(ElementType::bfloat16);
  std::vector<Problem> problems;
  problems.reserve(samples.size());
  for (const Sample& sample : samples) problems.push_back(sample.problem(problems.size() % 2 == 1));

  std::vector<std::vector<Trial>> trials(instances.size());
  for (std::vector<Trial>& own : trials) {
    for (std::size_t i = 0; i < samples.size(); ++i) {
      own.emplace_back(problems[i], samples[i].layouts());
    }
  }
  std::vector<std::thread> threads;
  threads.reserve(instances.size());
  for (std::size_t thread = 0; thread < instances.size(); ++thread) {
    threads.emplace_back([&, thread] {
      for (std::size_t step = 0; step < samples.size(); ++step) {
        const std::size_t i = (step + thread) % samples.size();
        const detail::ForcedSchedule force(samples[i].schedule);
        trials[thread][i].run(instances[thread]);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();

  for (const std::vector<Trial>& own : trials) {
    for (std::size_t i = 0; i < samples.size(); ++i) {
      EXPECT_TRUE(own[i].verdict());
      EXPECT_TRUE(own[i].results() == trials[0][i].results()) << samples[i];
    }
  }
}

TEST(HostThreads, MayShareAnInstance) {
  expect_threads_agree(std::vector<Instance>(4, instance()));
}

TEST(HostThreads, MayEachHaveAnInstance) {
  std::vector<Instance> instances;
  while (instances.size() < 8) instances.push_back(instance().sibling());
  expect_threads_agree(instances);
}

#ifdef _OPENMP
TEST(HostThreads, MayBeThoseOfAParallelRegion) {
  for (const Sample& sample : available_samples(ElementType::float32)) {
    const Problem problem = sample.problem();
    const Trial trials[] = {{problem, sample.layouts()}, {problem, sample.layouts()}};
#pragma omp parallel for num_threads(2)
    for (int thread = 0; thread < 2; ++thread) {
      const detail::ForcedSchedule force(sample.schedule);
      trials[thread].run();
    }
    for (const Trial& trial : trials) EXPECT_TRUE(trial.verdict()) << sample;
  }
}
#endif

}  // namespace
}  // namespace quern::test
