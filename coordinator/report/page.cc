
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "coordinator/report/report.h"

// From Assets.cmake.
extern "C" const char ridgeline_page_html[], ridgeline_style_css[], ridgeline_plotly_min_js[],
    ridgeline_figure_js[], ridgeline_series_js[], ridgeline_charts_js[], ridgeline_history_js[],
    ridgeline_matrix_js[], ridgeline_experiments_js[], ridgeline_main_js[];

namespace ridgeline {

std::string ReportPage(std::string_view data) {
  // With no "<", no name can end its script element. In JSON, one stands only inside a string.
  const std::string inert = absl::StrReplaceAll(data, {{"<", "\\u003c"}});
  return absl::StrReplaceAll(
      ridgeline_page_html,
      {{"/*STYLE*/", ridgeline_style_css},
       {"/*PLOTLY*/", ridgeline_plotly_min_js},
       {"/*DATA*/", inert},
       {"/*SCRIPT*/", absl::StrCat(ridgeline_figure_js, ridgeline_series_js, ridgeline_charts_js,
                                   ridgeline_history_js, ridgeline_matrix_js,
                                   ridgeline_experiments_js, ridgeline_main_js)}});
}

}  // namespace ridgeline
