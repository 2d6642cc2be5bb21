/* Models from ONNX files, and their gradients, for C99. Link `quern::c`.
 *
 * The first call starts Kokkos, unless the program has. Any thread may call. */
#ifndef QUERN_MODEL_H
#define QUERN_MODEL_H

// NOLINTBEGIN(modernize-*): this is C
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Unless it is `quern_ok`, `quern_message` says what went wrong. */
typedef enum QuernStatus {
  quern_ok,
  quern_invalid,    /* a damaged or unsupported model, or a wrong argument */
  quern_unreadable, /* a file */
  quern_failed      /* no memory, or an error of the device */
} QuernStatus;

typedef enum QuernType {
  quern_as_stored = -1,
  quern_double,
  quern_float,
  quern_float16,
  quern_bfloat16,
  quern_bool,
  quern_int32,
  quern_int64
} QuernType;

enum { quern_host = -1, quern_max_rank = 8 };

typedef struct QuernModel QuernModel;

/* An input or an output, as the file declares it. Its name lives as long as the model. */
typedef struct QuernPort {
  const char* name;
  QuernType type;
  int rank;                        /* -1 if it may change */
  int64_t extents[quern_max_rank]; /* likewise */
  int decides_extents;             /* if so, its data must be on the host */
} QuernPort;

/* In the memory of the model's device. Strides count elements; a `strides` of NULL is row-major. */
typedef struct QuernTensor {
  const char* name;
  void* data;
  QuernType type;
  int rank;
  const int64_t* extents;
  const int64_t* strides;
} QuernTensor;

/* That of this thread's last call that failed, until its next such call. */
const char* quern_message(void);

/* `type` takes the place of every floating type in the file. `device` is `quern_host`, or a GPU's
 * number. `*model` is NULL after a failure. */
QuernStatus quern_model_load(const char* file, QuernType type, int device, QuernModel** model);

/* A model that shares the weights. A `prefix` of NULL is "grad_". */
QuernStatus quern_model_gradient(const QuernModel* model, int of_count, const char* const* of,
                                 int wrt_count, const char* const* wrt, const char* prefix,
                                 QuernModel** gradient);

/* It takes NULL too. */
void quern_model_free(QuernModel* model);

/* Each returns the number of ports, and sets `*ports` to them, for as long as the model lives. */
int quern_model_inputs(const QuernModel* model, const QuernPort** ports);
int quern_model_outputs(const QuernModel* model, const QuernPort** ports);

/* Those that `output` has in a run on these inputs. `extents` has room for `quern_max_rank`. */
QuernStatus quern_model_extents(const QuernModel* model, const char* output, int input_count,
                                const QuernTensor* inputs, int* rank, int64_t* extents);

/* Computes the listed outputs. On the host it returns when they are done. On a GPU it only enqueues
 * on `stream`, which is a cudaStream_t or a hipStream_t, or NULL for the default one. */
QuernStatus quern_model_run(const QuernModel* model, int input_count, const QuernTensor* inputs,
                            int output_count, const QuernTensor* outputs, void* stream);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)

#endif
