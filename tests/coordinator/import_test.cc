#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "coordinator/import/foreign_file.h"
#include "tests/support/rows.h"

namespace ridgeline {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Json = nlohmann::json;

// Each row's values in these columns, to six digits, or the error.
std::vector<std::string> Read(const std::string& text, const std::string& columns,
                              const ImportHints& hints = {.model = "gpt2"}) {
  const absl::StatusOr<ForeignFile> file = ReadForeignFile(text, "f", hints);
  if (!file.ok()) return {std::string(file.status().message())};
  std::vector<std::string> lines;
  for (const ForeignRow& row : file->rows) {
    const std::vector<std::string> names = absl::StrSplit(columns, ' ');
    lines.push_back(absl::StrJoin(
        RowWith(row.cells).Select(names), "|", [](std::string* out, const Cell& cell) {
          *out += cell.index() == 2 ? absl::StrCat(std::get<double>(cell)) : ExactText(cell);
        }));
  }
  return lines;
}

const std::string kStudy =
    "sequence_length,batch_size,latency_s,tokens_per_sec\r\n16,2,0.125,256.0\r\n256,8,1.6,1280."
    "0\r\n";
const std::string kShape = "model sequence_length batch_size latency_s tokens_per_sec";

TEST(ImportTest, ReadsTheStudyAndLeavesTheRestUnknown) {
  EXPECT_THAT(
      Read(kStudy,
           "phase precision flags latency_mean_s flops device_name samples threads measured_at")[1],
      "forward|fp32|mean-only|1.6|515688628224||||");
  EXPECT_THAT(Read(kStudy, kShape, {}),
              ElementsAre(HasSubstr("f:2: the row names no model; give one with --model")));
  EXPECT_THAT(Read("model,sequence_length,batch_size,latency_s\nbert,8,1,2\n",
                   "model workload flops device_name", {"gpt2", "780M"}),
              ElementsAre("bert|||780M"));
}

TEST(ImportTest, ReadsAnyTableOfTheResultsColumns) {
  const std::string columns =
      "engine phase precision latency_s tokens_per_sec measured_at flags bound";
  EXPECT_THAT(
      Read("Engine;Phase;Precision;Sequence length;Batch size;Latency (s);measured_at;bound\n"
           "mlx;Decode;FP16;128;4;0,025;2026-01-10 09:00:00Z;memory\n\n"
           "phase;sequence_length;batch_size;tokens_per_sec;status\n"
           "prefill;100;2;400;ok\nprefill;100;4;;failed\n",
           columns),
      ElementsAre("mlx|decode|fp16|0.025|160|2026-01-10T09:00:00.000Z||",
                  "|prefill||0.5|400||mean-only|"));
  const std::string head = "phase,sequence_length,batch_size,latency_s,tokens_per_sec\n";
  EXPECT_THAT(Read(head + "decode,8,1,25,40", ""),
              ElementsAre(HasSubstr("f:2: tokens_per_sec is 40, but the latency gives 0.04")));
  EXPECT_THAT(Read(head + "tg,8,1,1,1", ""),
              ElementsAre(HasSubstr("f:2: the phase 'tg' is unknown")));
}

TEST(ImportTest, ReadsBatchedBenchAsAPrefillAndADecode) {
  const std::string columns =
      "phase sequence_length batch_size new_tokens latency_s kernels threads";
  const auto both =
      ElementsAre("prefill|100|2||2|flash_attn=1|4", "decode|100|2|10|0.1|flash_attn=1|4");
  const std::string head =
      "| PP | TG | B | N_KV | T_PP s | S_PP t/s | T_TG s | S_TG t/s |\n|--|--|--|--|--|--|--|--|\n";
  EXPECT_THAT(Read("main: n_kv_max = 512, flash_attn = 1, n_gpu_layers = 0, n_threads = 4\n\n" +
                       head + "| 100 | 10 | 2 | 220 | 2.000 | 100.00 | 1.000 | 20.00 |\n",
                   columns),
              both);
  EXPECT_THAT(
      Read(R"({"flash_attn": 1, "n_gpu_layers": 0, "n_threads": 4, "pp": 100, "tg": 10, "pl": 2,)"
           R"( "n_kv": 220, "speed_pp": 100.0, "speed_tg": 20.0})",
           columns),
      both);
  EXPECT_EQ(Read(head + "| 100 | 10 | 2 | 120 | 1.000 | 100.00 | 1.000 | 20.00 |\n", columns)[0],
            "prefill|100|1||1|is_pp_shared=1|");
}

const std::string kServed =
    "model phase sequence_length new_tokens batch_size request_rate tokens_per_sec latency_s "
    "ttft_s ttft_p99_s tpot_s failed_requests flags";

TEST(ImportTest, ReadsVllmsServingBenchmark) {
  Json run = {{"model_id", "org/otter"},
              {"num_prompts", 300},
              {"completed", 298},
              {"total_input_tokens", 298 * 100},
              {"total_output_tokens", 298 * 20},
              {"request_rate", "inf"},
              {"max_concurrency", 8},
              {"output_throughput", 400.0},
              {"median_ttft_ms", 50.0},
              {"p99_ttft_ms", 90.0},
              {"median_tpot_ms", 18.0}};
  EXPECT_THAT(Read(run.dump(), kServed),
              ElementsAre("org/otter|serve|100|20|8||400||0.05|0.09|0.018|2|with-ramps"));
  run.update({{"request_rate", 2.5},
              {"max_concurrency", nullptr},
              {"num_prompts", 9},
              {"completed", 9},
              {"median_e2el_ms", 700}});
  EXPECT_THAT(
      Read(run.dump(), kServed),
      ElementsAre("org/otter|serve|3311|662||2.5|400|0.7|0.05||0.018|0|mean-lengths,with-ramps"));
  run["request_rate"] = "2.5";
  EXPECT_THAT(Read(run.dump(), ""), ElementsAre(HasSubstr("f:1: request_rate is no number")));
  run["output_throughput"] = "fast";
  EXPECT_THAT(Read(run.dump(), ""),
              ElementsAre(HasSubstr("f:1: output_throughput is no possible figure")));
}

TEST(ImportTest, TakesGuideLlmsItlForTpot) {
  Json run = {{"config",
               {{"backend", {{"model", "otter"}}},
                {"strategy", {{"type_", "concurrent"}, {"streams", 4}}}}}};
  run["metrics"]["request_totals"] = {{"successful", 50}, {"errored", 1}, {"incomplete", 4}};
  for (const auto& [metric, value] :
       std::map<std::string, double>{{"prompt_token_count", 64},
                                     {"output_token_count", 16},
                                     {"output_tokens_per_second", 200},
                                     {"request_latency", 0.3},
                                     {"time_to_first_token_ms", 150},
                                     {"inter_token_latency_ms", 10},
                                     {"time_per_output_token_ms", 18.75}})
    run["metrics"][metric]["successful"] = {
        {"mean", value}, {"median", value}, {"percentiles", {{"p99", value}}}};
  EXPECT_THAT(Read(Json{{"benchmarks", Json::array({run})}}.dump(), kServed),
              ElementsAre("otter|serve|64|16|4||200|0.3|0.15||0.01|1|"));
  run["config"]["strategy"] = {{"type_", "throughput"}, {"max_concurrency", 512}};
  EXPECT_THAT(Read(Json{{"benchmarks", Json::array({run})}}.dump(), "batch_size"),
              ElementsAre("55"));
}

TEST(ImportTest, TellsAnOverloadFromASlowRampAndFromChance) {
  const auto flags = [](double rate, double seconds, double ttft_s, double latency_s) {
    const Json run = {{"model_id", "otter"},
                      {"num_prompts", 200},
                      {"completed", 200},
                      {"total_input_tokens", 200 * 100},
                      {"total_output_tokens", 200 * 101},
                      {"request_rate", rate},
                      {"output_throughput", 200 * 101 / seconds},
                      {"median_ttft_ms", 1000 * ttft_s},
                      {"median_tpot_ms", 10 * (latency_s - ttft_s)}};
    return Read(run.dump(), "flags")[0];
  };
  EXPECT_EQ(flags(4, 55, 0.1, 1), "with-ramps");
  EXPECT_EQ(flags(4, 90, 0.1, 40), "with-ramps");
  EXPECT_EQ(flags(4, 90, 19, 20), "overloaded,with-ramps");
  EXPECT_EQ(flags(40, 45, 0.1, 40), "too-short,with-ramps");
}

TEST(ImportTest, NamesVllmsMetadataButNoSecretAndNoLoad) {
  const Json run = {{"completed", 2},
                    {"total_input_tokens", 20},
                    {"total_output_tokens", 20},
                    {"output_throughput", 9.0},
                    {"request_rate", "inf"},
                    {"tp", "2"},
                    {"api_key", "hush"},
                    {"qps", "4"},
                    {"spec_decode_draft_tokens", 10},
                    {"spec_decode_acceptance_rate", 60.0}};
  EXPECT_THAT(Read(run.dump(), "kernels acceptance flags"),
              ElementsAre("tp=2|0.6|speculative,with-ramps"));
}

TEST(ImportTest, ReadsSglangsServerAndPythonsNumbers) {
  const auto run = [](const std::string& server) {
    return R"({"tag": "NaN", "request_rate": Infinity, "max_concurrency": null, "completed": 3,)"
           R"( "total_input_tokens": 30, "total_output_tokens": 12, "output_throughput": 6.0,)"
           R"( "median_tpot_ms": NaN, "errors": ["", "", "lost", ""], "server_info": {)" +
           server + R"(, "model_path": "otter", "tp_size": 2, "dtype": "bfloat16"}})" + "\n";
  };
  EXPECT_THAT(Read(run(R"("page_size": 1, "random_seed": 1, "api_key": "a")") +
                       run(R"("page_size": 8, "random_seed": 2, "api_key": "b")"),
                   "model precision batch_size failed_requests tpot_s kernels flags"),
              ElementsAre("otter|bf16|4|1||tag=NaN tp_size=2 page_size=1|several-gpus,with-ramps",
                          "otter|bf16|4|1||tag=NaN tp_size=2 page_size=8|several-gpus,with-ramps"));
}

TEST(ImportTest, TakesLlamaBenchysDepthAsCachedOnlyAfterItWasLoaded) {
  const std::string head = "| model | test | t/s | est_ppt (ms) |\n|--|--|--|--|\n";
  const std::string context =
      "| m | ctx_pp @ d400 | 800.00 ± 1.00 | 500.00 ± 1.00 |\n| m | ctx_tg @ d400 | 25.00 ± 1.00 | "
      "|\n";
  const std::string request =
      "| m | pp100 @ d400 | 500.00 ± 1.00 | 200.00 ± 1.00 |\n| m | tg8 @ d400 | 20.00 ± 1.00 | |\n";
  const std::string columns = "phase sequence_length cached_tokens new_tokens latency_s";
  EXPECT_THAT(Read(head + context + request, columns),
              ElementsAre("prefill|400|||0.5", "decode|400||8|0.04", "prefill|100|400||0.2",
                          "decode|500||8|0.05"));
  EXPECT_EQ(Read(head + request, columns)[0], "prefill|100|400||0.2");
}

TEST(ImportTest, PassesOverARowThatHoldsOnlyALogLine) {
  EXPECT_THAT(
      Read("| model | backend | test | t/s |\n|--|--|--|--|\n| Repacked 12 tensors | | | |\n"
           "| otter 1B F16 | CPU | tg16 | 41.25 ± 0.20 |\n",
           "phase tokens_per_sec"),
      ElementsAre("decode|41.25"));
}

TEST(ImportTest, RefusesFormatsThatOnlyLookLikeKnownOnes) {
  for (const auto& [text, words] : std::map<std::string, std::string>{
           {"model,test_name,t_s_mean,t_s_req_mean\nm,tg8,9,9", "llama-benchy's CSV"},
           {R"({"successful_requests": 9, "output_throughput": 5})", "this is no export"}}) {
    EXPECT_THAT(Read(text, kShape), ElementsAre(HasSubstr(words))) << text;
  }
}

TEST(ImportTest, ReadsTheSameRowsAfterASpreadsheet) {
  for (const std::string& text :
       {kStudy,
        std::string("\uFEFFMy run;;;\n;;;\nTokens per sec;Batch Size;SEQUENCE_LENGTH;Latency "
                    "(s)\n256;2;16;0,125\n;;;\n1.280;8,0;256;1,6\n"),
        std::string("sep=,\n\"sequence_length\",\"batch_size\",\"latency_s\",\"tokens_per_"
                    "sec\"\n16,2,\"0,125\",256\n256,8,\"1,600\",\"1 280\""),
        std::string("\tsequence_length\tbatch_size\tlatency_s\ttokens_per_sec\n0\t16\t2\t1.25E-"
                    "01\t256\n1\t256\t8\t1.6\t1,280.00\n")}) {
    EXPECT_THAT(Read(text, kShape),
                ElementsAre("gpt2-small|16|2|0.125|256", "gpt2-small|256|8|1.6|1280"))
        << text;
  }
}

TEST(ImportTest, NamesTheLineAndCauseOfWhatItCannotRead) {
  const std::string header = "sequence_length;batch_size;latency_s;tokens_per_sec\n";
  for (const auto& [text, words] : std::map<std::string, std::string>{
           {header + "16;2;1,250;", "f:2: latency_s '1,250' could be a fraction or thousands"},
           {header + "16;2;0.1;256", "f:2: tokens_per_sec is 256, but"},
           {header + "16;2;0.125;256\n16;;0.125;256", "f:3: batch_size is missing"},
           {header + "16;2.5;0.125;256", "whole number"},
           {header + "16;2;#DIV/0!;256", "is not a number"},
           {header + "16;2;0;256", "above zero"},
           {header, "holds no result"},
           {"sequence_length,batch_size,latency_s\n16,2,0,125",
            "more cells than there are headings"},
           {"precision,sequence_length,batch_size,latency_s\nfp16,16,2,0.1",
            "add the column phase"},
           {"PK\3\4", "save the sheet as CSV"},
           {"{\"report\": {\n\"mean\": none}}", "f:2: this is not JSON"},
           {"hello", "this is no export"},
           {R"({"forward": {"latency": {"mean": 1}}})", "import the benchmark.json"}}) {
    EXPECT_THAT(Read(text, kShape), ElementsAre(HasSubstr(words))) << text;
  }
}

Json LlamaTest(const Json& changes) {
  Json test = {{"cpu_info", "Acme 9"},
               {"gpu_info", "Acme Arc"},
               {"backends", "Vulkan,BLAS"},
               {"model_filename", "/m/otter-2b.Q5_K_S.gguf"},
               {"model_type", "llama 2B Q5_K - Small"},
               {"n_threads", 6},
               {"n_batch", 2048},
               {"n_gpu_layers", 99},
               {"flash_attn", false},
               {"n_prompt", 200},
               {"n_gen", 0},
               {"avg_ns", 500'000'000},
               {"avg_ts", 410.0},
               {"samples_ns", {400'000'000, 450'000'000, 650'000'000}},
               {"test_time", "2026-03-01T10:00:00Z"}};
  test.update(changes);
  return test;
}

TEST(ImportTest, ReadsLlamaBenchJsonAmongLogsAndFromAnOpenArray) {
  const Json prefill = LlamaTest({{"n_depth", 64}});
  const Json decode =
      LlamaTest({{"n_prompt", 0}, {"n_gen", 50}, {"n_depth", 300}, {"avg_ts", 104.0}});
  for (const std::string& text :
       {"load_backend: ready\n" + prefill.dump() + "\n[warning] hot\n" + decode.dump() + "\n",
        Json{prefill, decode}.dump(2),
        "[\n" + prefill.dump(2) + ",\n" + decode.dump(2) + ",\n{\n \"avg"}) {
    EXPECT_THAT(
        Read(text,
             "phase batch_size sequence_length cached_tokens new_tokens samples latency_s "
             "latency_mean_s tokens_per_sec"),
        ElementsAre("prefill|1|200|64||3|0.45|0.5|410", "decode|1|300||50|3|0.009|0.01|104"));
    EXPECT_THAT(
        Read(text, "model precision quantization device_name backend threads flops kernels")[0],
        "otter-2b|q5_k|Q5_K - Small|Acme Arc|vulkan|||");
  }
  EXPECT_THAT(Read(prefill.dump() + "\n" + decode.dump().substr(0, 90), "phase"),
              ElementsAre(HasSubstr("f:2: the JSON object")));
}

TEST(ImportTest, TellsWhereALlamaBenchTestRanAndKeepsItsSettingsApart) {
  const std::string text = Json{LlamaTest({{"n_gpu_layers", 0}}), LlamaTest({{"n_gpu_layers", 10}}),
                                LlamaTest({{"n_gen", 5}})}
                               .dump();
  EXPECT_THAT(Read(text, "phase device_name threads kernels flags"),
              ElementsAre("prefill|Acme 9|6|n_gpu_layers=0|maybe-offloaded",
                          "prefill|Acme Arc||n_gpu_layers=10 n_threads=6|maybe-partly-on-cpu",
                          "prefill+decode|Acme Arc|||"));
}

TEST(ImportTest, ReadsAnOlderLlamaBenchsBackEnd) {
  const Json old = LlamaTest({{"backends", nullptr},
                              {"gpu_info", ""},
                              {"cuda", false},
                              {"vulkan", true},
                              {"flash_attn", true}});
  EXPECT_THAT(Read(old.dump(), "backend device_name kernels"), ElementsAre("vulkan||flash_attn=1"));
}

TEST(ImportTest, ReadsLlamaBenchCsvAndMarkdown) {
  EXPECT_THAT(
      Read("model_type,backends,cpu_info,n_prompt,n_gen,avg_ns,avg_ts\nloading\n\"gpt2 0.1B all "
           "F32\",\"CPU\",\"Acme, Inc. 9\",\"0\",\"10\",\"200000000\",\"50.000000\"\n",
           "model precision device_name latency_s flags"),
      ElementsAre("gpt2 0.1B|fp32|Acme, Inc. 9|0.02|mean-only"));
  EXPECT_THAT(Read("| model | backend | ngl | test | t/s |\n| --- | --- | --: | --: | --: |\n| "
                   "llama 2B F16 | CUDA | 99 | pp64 @ d32 | 900.50 ± 3.10 |\nlog\n"
                   "| llama 2B F16 | CUDA | 99 | tg 16 | 41.25 ± 0.20 |\n\nbuild: abc (1)\n",
                   "phase sequence_length cached_tokens new_tokens precision backend device_name "
                   "latency_s tokens_per_sec"),
              ElementsAre("prefill|64|32||fp16|cuda|||900.5", "decode|0||16|fp16|cuda|||41.25"));
}

TEST(ImportTest, ReadsOptimumBenchmarkByItsLatencies) {
  Json file = Json::parse(R"({"config": {
    "backend": {"model": "openai-community/gpt2", "device": "cuda", "device_ids": "1", "torch_dtype": "float16"},
    "scenario": {"input_shapes": {"batch_size": 4, "sequence_length": 10}, "generate_kwargs": {"max_new_tokens": 21}},
    "environment": {"cpu": " Acme 9", "gpu": ["Small", "Large"]}}, "report": {
    "load": {"latency": {"mean": 9}}, "per_token": {"latency": {"mean": 0.1}},
    "prefill": {"latency": {"unit": "s", "mean": 0.5, "values": [0.4, 0.4, 0.7]}, "throughput": {"unit": "samples/s", "value": 8}},
    "decode": {"latency": {"mean": 2}}}})");
  const std::string columns =
      "model phase precision device_name new_tokens latency_s latency_mean_s tokens_per_sec";
  EXPECT_THAT(Read(file.dump(4), columns),
              ElementsAre("gpt2-small|prefill|fp16|Large||0.4|0.5|80",
                          "gpt2-small|decode|fp16|Large|20|0.1|0.1|40"));
  file["config"]["backend"].update({{"device", "cpu"}, {"torch_dtype", nullptr}});
  EXPECT_THAT(Read(file.dump(), "precision device_name")[0], "|Acme 9");
}

TEST(ImportTest, NamesASettingOnlyWhereItIsNotTheDefaultOrTellsRowsApart) {
  const Json current = {
      {"flash_attn", -1}, {"load_mode", "auto"}, {"repack", true}, {"fit_target", 0}};
  const auto with = [&](const Json& changes) {
    Json test = LlamaTest(current);
    test.update(changes);
    return test;
  };
  EXPECT_THAT(Read(Json{with({{"n_gen", 5}}), with({{"flash_attn", 0}}), with({{"repack", false}}),
                        with({{"fit_target", 512}}), with({{"never_heard_of", 3}})}
                       .dump(),
                   "kernels"),
              ElementsAre("", "flash_attn=0", "repack=0", "fit_target=512", "never_heard_of=3"));
  EXPECT_THAT(
      Read("sequence_length,batch_size,latency_s,fan\n16,2,0.125,on\n16,2,0.125,off\n", "kernels"),
      ElementsAre(HasSubstr("fan=on"), HasSubstr("fan=off")));
}

TEST(ImportTest, RefusesAShapeThatNoMachineRuns) {
  EXPECT_THAT(Read("sequence_length,batch_size,latency_s\n4294967296,4294967296,1\n", kShape),
              ElementsAre(HasSubstr("f:2: no run is that large")));
}

}  // namespace
}  // namespace ridgeline
