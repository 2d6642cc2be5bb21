/* The C interface, on scaled.onnx: y[i, j] = x[i, j]^2 * (j + 1), in floats of 3 columns. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <quern/model.h>

static void check(int holds, int line) {
  if (holds) return;
  fprintf(stderr, "line %d fails; the last message is: %s\n", line, quern_message());
  exit(1);
}

#define CHECK(condition) check(condition, __LINE__)
#define REFUSED(call, phrase) CHECK((call) == quern_invalid && strstr(quern_message(), phrase))

int main(void) {
  QuernModel* model = NULL;
  QuernModel* gradient = NULL;
  CHECK(quern_model_load("none.onnx", quern_double, quern_host, &model) == quern_unreadable);
  CHECK(model == NULL && strstr(quern_message(), "none.onnx"));
  REFUSED(quern_model_load(NULL, quern_double, quern_host, &model), "file is NULL");
  REFUSED(quern_model_load("scaled.onnx", quern_int32, quern_host, &model), "floating");
  REFUSED(quern_model_load("scaled.onnx", quern_double, -7, &model), "no device -7");
  CHECK(quern_model_load("scaled.onnx", quern_double, quern_host, &model) == quern_ok);

  const char* const of[] = {"y"};
  const char* const wrt[] = {"x"};
  REFUSED(quern_model_gradient(model, 1, wrt, 1, wrt, NULL, &gradient), "no output \"x\"");
  CHECK(quern_model_gradient(model, 1, of, 1, wrt, NULL, &gradient) == quern_ok);
  quern_model_free(model);

  const QuernPort* ports = NULL;
  CHECK(quern_model_inputs(gradient, &ports) == 2 && strcmp(ports[1].name, "grad_y") == 0);
  CHECK(quern_model_outputs(gradient, &ports) == 2 && strcmp(ports[1].name, "grad_x") == 0);
  CHECK(ports[1].type == quern_double && ports[1].rank == 2);
  CHECK(ports[1].extents[0] == -1 && ports[1].extents[1] == 3);

  double x[2][3] = {{1, 2, 3}, {4, 5, 6}};
  double one = 1;
  double slopes[3][2] = {{0}};
  const int64_t extents[] = {2, 3};
  const int64_t repeated[] = {0, 0};
  const int64_t by_columns[] = {1, 2};
  QuernTensor inputs[] = {{"x", x, quern_double, 2, extents, NULL},
                          {"grad_y", &one, quern_double, 2, extents, repeated}};
  const QuernTensor output = {"grad_x", slopes, quern_double, 2, extents, by_columns};

  int rank = 0;
  int64_t found[quern_max_rank];
  CHECK(quern_model_extents(gradient, "y", 2, inputs, &rank, found) == quern_ok);
  CHECK(rank == 2 && found[0] == 2 && found[1] == 3);

  REFUSED(quern_model_run(NULL, 2, inputs, 1, &output, NULL), "model is NULL");
  REFUSED(quern_model_run(gradient, 1, inputs, 1, &output, NULL), "\"grad_y\" is missing");
  REFUSED(quern_model_run(gradient, -1, inputs, 1, &output, NULL), "negative");
  inputs[0].rank = 9;
  REFUSED(quern_model_run(gradient, 2, inputs, 1, &output, NULL), "rank of 0 to 8");
  inputs[0].rank = 2;
  inputs[0].data = NULL;
  REFUSED(quern_model_run(gradient, 2, inputs, 1, &output, NULL), "\"x\"");
  CHECK(slopes[0][0] == 0);

  inputs[0].data = x;
  CHECK(quern_model_run(gradient, 2, inputs, 1, &output, NULL) == quern_ok);
  for (int i = 0; i < 6; ++i) CHECK(slopes[i % 3][i / 3] == 2 * x[i / 3][i % 3] * (i % 3 + 1));
  quern_model_free(gradient);
  return 0;
}
