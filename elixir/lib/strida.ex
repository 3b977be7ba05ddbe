defmodule Strida do
  @moduledoc """
  Tensors whose plain, eager code is fused, vectorised and threaded.

      iex> x = Strida.tensor([[1.0, 2.0], [3.0, 4.0]])
      iex> x |> Strida.matmul(x) |> Strida.sub(10) |> Strida.relu()
      #Strida.Tensor<f32[2, 2] [[0.0, 0.0], [5.0, 12.0]]>

    * Operands broadcast and promote as in the Python Array API, and a plain number takes the tensor's type.
    * A shape is a list or a tuple. An axis may be negative, and then counts from the end.
    * Floats that are not finite are `:nan`, `:infinity` and `:neg_infinity`. A complex number is `{re, im}`.
    * An operation that refuses its input raises `Strida.Error`. Those of files and solves, such as `load/2`, return
      `{:ok, result}` or `{:error, error}` and have a raising twin; `attempt/1` gives that form to any other.
    * As elsewhere in Elixir, an unknown option raises `ArgumentError`, and an argument outside a function's spec may
      raise `FunctionClauseError` or the like.
    * A call that takes long, or that uses a GPU or a file, runs on a dirty scheduler.

  See also `Strida.LinAlg`, `Strida.FFT`, `Strida.NN` and `Strida.Random`.
  """

  import Kernel, except: [abs: 1, byte_size: 1, ceil: 1, div: 2, floor: 1, max: 2, min: 2, round: 1, trunc: 1]
  import Strida.Native, only: [call: 2, call!: 2, options: 2, unwrap!: 1]

  alias Strida.{Error, Native, Random, Tensor}

  @external_resource Native.library()

  @type t :: Tensor.t()
  @typedoc "A type of elements. Nx's spellings, such as `:s32` and `{:f, 32}`, are taken too."
  @type type :: Tensor.type() | :s8 | :s16 | :s32 | :s64 | {:s | :u | :f | :bf | :c, pos_integer}
  @type shape :: [non_neg_integer] | tuple
  @type axis :: integer
  @typedoc "An axis, a list of them, or `nil` for all."
  @type axes :: axis | [axis] | nil
  @typedoc "`:cpu`, `:gpu`, `:\"gpu:1\"` and so on: see `devices/0`."
  @type device :: atom
  @type real :: number | :nan | :infinity | :neg_infinity
  @type scalar :: real | boolean | {real, real}
  @type values :: scalar | [values]
  @type operand :: t | scalar
  @type index :: integer | Range.t() | t | :new_axis | :ellipsis
  @type result(value) :: {:ok, value} | {:error, Error.t()}

  @doc """
  Calls `function`, and returns the `Strida.Error` that it would raise.

      iex> {:error, error} = Strida.attempt(fn -> Strida.matmul(Strida.ones([3, 4]), Strida.ones([5, 6])) end)
      iex> {error.kind, error.message}
      {:shape, "matmul: inner sizes differ: f32[3, 4] @ f32[5, 6]"}
  """
  @spec attempt((-> value)) :: result(value) when value: var
  def attempt(function) do
    {:ok, function.()}
  rescue
    error in Error -> {:error, error}
  end

  ## Creation

  @doc """
  A tensor of one number, or of nested lists. Without a type it is `:bool`, `:i64`, `:f32` or `:c64`.

      iex> Strida.tensor([[1, 0.1], [:nan, :infinity]])
      #Strida.Tensor<f32[2, 2] [[1.0, 0.1], [:nan, :infinity]]>
  """
  @doc group: "Creation"
  @spec tensor(values, type | nil) :: t
  def tensor(values, type \\ nil), do: call!(:tensor, [values, type])

  @doc """
  A tensor of the elements in `binary`, which are in row-major and native byte order and must fill `shape` exactly.

  The tensor keeps the binary alive and reads it in place, unless it has 64 bytes or fewer or is not aligned for `type`.

      iex> Strida.from_binary(<<1, 2, 3, 4>>, :u8, [2, 2])
      #Strida.Tensor<u8[2, 2] [[1, 2], [3, 4]]>
  """
  @doc group: "Creation"
  @spec from_binary(binary, type, shape) :: t
  def from_binary(binary, type, shape) do
    call!(:from_binary, [if(is_binary(binary), do: Kernel.byte_size(binary), else: 0), binary, type, shape])
  end

  @doc "A tensor with the type, shape and values of an `Nx.Tensor`. Nx's types under 8 bits, and its 8-bit floats, are errors."
  @doc group: "Creation"
  @spec from_nx(struct) :: t
  defdelegate from_nx(tensor), to: Strida.Nx

  @doc "Zeros."
  @doc group: "Creation"
  @spec zeros(shape, type) :: t
  def zeros(shape, type \\ :f32), do: call!(:zeros, [shape, type])

  @doc "Ones."
  @doc group: "Creation"
  @spec ones(shape, type) :: t
  def ones(shape, type \\ :f32), do: call!(:ones, [shape, type])

  @doc "`value` everywhere."
  @doc group: "Creation"
  @spec full(shape, scalar, type) :: t
  def full(shape, value, type \\ :f32), do: call!(:full, [shape, value, type])

  @doc "The identity matrix of `size` rows."
  @doc group: "Creation"
  @spec eye(non_neg_integer, type) :: t
  def eye(size, type \\ :f32), do: call!(:eye, [size, type])

  @doc """
  The values from `start`, `step` apart, that come before `stop`. Without a type, integers give `:i64` and floats `:f32`.

      iex> Strida.arange(1, 0, -0.25)
      #Strida.Tensor<f32[4] [1.0, 0.75, 0.5, 0.25]>
  """
  @doc group: "Creation"
  @spec arange(number, number, number, type | nil) :: t
  def arange(start, stop, step \\ 1, type \\ nil) do
    inferred = if is_integer(start) and is_integer(stop) and is_integer(step), do: :i64, else: :f32
    call!(:arange, [start, stop, step, type || inferred])
  end

  @doc """
  Sets the key behind this process's `rand/4`, `randn/2` and `dropout/3`, so that their draws repeat.

  Each process has a key of its own, which is unpredictable until this is called. `Strida.Random` takes explicit keys.
  """
  @doc group: "Creation"
  @spec seed(non_neg_integer) :: :ok
  defdelegate seed(seed), to: Random, as: :seed_process

  @doc "Uniform random floats from `low` up to `high`. See `seed/1`."
  @doc group: "Creation"
  @spec rand(shape, type, number, number) :: t
  def rand(shape, type \\ :f32, low \\ 0.0, high \\ 1.0) do
    call!(:uniform, [Random.next_of_process(), shape, type, low, high])
  end

  @doc "Standard normal random numbers. See `seed/1`."
  @doc group: "Creation"
  @spec randn(shape, type) :: t
  def randn(shape, type \\ :f32), do: call!(:normal, [Random.next_of_process(), shape, type])

  ## Reading

  @doc "The length of each axis."
  @doc group: "Reading"
  @spec shape(t) :: [non_neg_integer]
  def shape(%Tensor{shape: shape}), do: shape

  @doc "The type of the elements."
  @doc group: "Reading"
  @spec type(t) :: Tensor.type()
  def type(%Tensor{type: type}), do: type

  @doc "The number of axes."
  @doc group: "Reading"
  @spec rank(t) :: non_neg_integer
  def rank(%Tensor{shape: shape}), do: length(shape)

  @doc "The number of elements."
  @doc group: "Reading"
  @spec size(t) :: non_neg_integer
  def size(%Tensor{shape: shape}), do: Enum.product(shape)

  @doc "The size of what `to_binary/1` gives."
  @doc group: "Reading"
  @spec byte_size(t) :: non_neg_integer
  def byte_size(x), do: call!(:byte_size, [x])

  @doc "The elements in nested lists, or the element itself if there are no axes."
  @doc group: "Reading"
  @spec to_list(t) :: values
  def to_list(x), do: call!(:to_list, [x])

  @doc "The elements in one list, in row-major order."
  @doc group: "Reading"
  @spec to_flat_list(t) :: [scalar]
  def to_flat_list(x), do: x |> reshape([-1]) |> to_list()

  @doc "The only element."
  @doc group: "Reading"
  @spec to_number(t) :: scalar
  def to_number(x), do: call!(:to_number, [x])

  @doc """
  The elements in row-major and native byte order.

  Where it can, the binary shares the tensor's memory. A slice of less than half of that is copied, and so keeps none of it.
  """
  @doc group: "Reading"
  @spec to_binary(t) :: binary
  def to_binary(x), do: call!(:to_binary, [x])

  @doc "An `Nx.Tensor` on Nx's default backend. Bools become `{:u, 8}`, and a tensor without elements is an error."
  @doc group: "Reading"
  @spec to_nx(t) :: struct
  defdelegate to_nx(x), to: Strida.Nx

  @doc """
  Returns a tensor, or a list of them, once its values have been computed, on a GPU too.

  Elementwise operations on large tensors are only recorded, and run in one pass when a value is needed. No result
  depends on this function, but a timing does.
  """
  @doc group: "Reading"
  @spec eval(tensors) :: tensors when tensors: t | [t]
  def eval(tensors) do
    call!(:eval, [if(is_list(tensors), do: tensors, else: [tensors])])
    tensors
  end

  ## Elementwise operations

  for {name, doc} <- Native.elementwise_table(1), name = String.to_atom(name) do
    @doc String.trim(doc)
    @doc group: "Elementwise"
    @spec unquote(name)(t) :: t
    def unquote(name)(x), do: call!(unquote(name), [x])
  end

  for {name, doc} <- Native.elementwise_table(2), name = String.to_atom(name) do
    @doc String.trim(doc)
    @doc group: "Elementwise"
    @spec unquote(name)(operand, operand) :: t
    def unquote(name)(x, y), do: call!(unquote(name), [x, y])
  end

  for {short, name} <- [sub: :subtract, mul: :multiply, div: :divide] do
    @doc "Short for `#{name}/2`."
    @doc group: "Elementwise"
    @spec unquote(short)(operand, operand) :: t
    def unquote(short)(x, y), do: unquote(name)(x, y)
  end

  @doc "Short for `negative/1`."
  @doc group: "Elementwise"
  @spec neg(t) :: t
  def neg(x), do: negative(x)

  @doc "Converts to `type`. Floats become integers by truncating and saturating, with NaN as zero. Integers wrap."
  @doc group: "Elementwise"
  @spec cast(t, type) :: t
  def cast(x, type), do: call!(:cast, [x, type])

  @doc """
  `x` where `condition`, which holds bools, is true, and `y` elsewhere.

      iex> x = Strida.tensor([-1, 2])
      iex> x |> Strida.greater(0) |> Strida.select(x, 0) |> Strida.to_list()
      [0, 2]
  """
  @doc group: "Elementwise"
  @spec select(operand, operand, operand) :: t
  def select(condition, x, y), do: call!(:select, [condition, x, y])

  @doc "Limits each element to lie from `low` to `high`."
  @doc group: "Elementwise"
  @spec clamp(t, operand, operand) :: t
  def clamp(x, low, high), do: call!(:clamp, [x, low, high])

  ## Reductions

  widened = "Integers and bools widen to 64 bits, unless the option `:type` is given."
  position = "or of the first NaN, in row-major order among the reduced axes."
  corrected = "The option `:correction` is taken from the count: 0 for a population, the default, and 1 for a sample."

  for {name, extra, doc} <- [
        {:sum, [type: nil], "The sum. #{widened}"},
        {:prod, [type: nil], "The product. #{widened}"},
        {:mean, [], "The mean. Integers and bools give `:f64`."},
        {:min, [], "The smallest element, or NaN if there is one."},
        {:max, [], "The largest element, or NaN if there is one."},
        {:argmin, [], "The position of the first smallest element, #{position}"},
        {:argmax, [], "The position of the first largest element, #{position}"},
        {:any, [], "Whether any element is true or non-zero."},
        {:all, [], "Whether every element is true or non-zero."},
        {:var, [correction: 0], "The variance. #{corrected}"},
        {:std, [correction: 0], "The standard deviation. #{corrected}"},
        {:median, [], "The middle element, or the mean of the middle two."},
        {:logsumexp, [], "`log(sum(exp(x)))`, without overflow on the way."}
      ] do
    @doc doc <>
           "\n\nIt reduces `axes`, or all if that is `nil`. With `keepdims: true` they stay, with one element each."
    @doc group: "Reductions"
    @spec unquote(name)(t, axes, keyword) :: t
    def unquote(name)(x, axes \\ nil, options \\ []) do
      call!(unquote(name), [x, axes | options(options, unquote([keepdims: false] ++ extra))])
    end
  end

  @doc """
  The quantiles `q`, from 0 to 1, over `axes`.

  The options are `:keepdims`, and `:method`: `:linear`, the default, `:lower`, `:higher`, `:nearest` or `:midpoint`.
  """
  @doc group: "Reductions"
  @spec quantile(t, operand, axes, keyword) :: t
  def quantile(x, q, axes \\ nil, options \\ []) do
    call!(:quantile, [x, q, axes | options(options, keepdims: false, method: :linear)])
  end

  for {fold, what} <- [sum: "sums", prod: "products", min: "minima", max: "maxima"], name = :"cumulative_#{fold}" do
    @doc "The running #{what} along `axis`. The options are `reverse: true`, and the `:type` of the result."
    @doc group: "Reductions"
    @spec unquote(name)(t, axis, keyword) :: t
    def unquote(name)(x, axis \\ -1, options \\ []) do
      call!(unquote(name), [x, axis | options(options, reverse: false, type: nil)])
    end
  end

  ## Sorting

  @doc "The elements in order along `axis`, with NaN as the largest. The option is `descending: true`."
  @doc group: "Sorting"
  @spec sort(t, axis, keyword) :: t
  def sort(x, axis \\ -1, options \\ []), do: call!(:sort, [x, axis | options(options, descending: false)])

  @doc "The positions that `sort/3` would take. Those of equal elements ascend."
  @doc group: "Sorting"
  @spec argsort(t, axis, keyword) :: t
  def argsort(x, axis \\ -1, options \\ []), do: call!(:argsort, [x, axis | options(options, descending: false)])

  @doc "The `k` largest elements and their positions. The options are `:axis`, the last by default, and `smallest: true`."
  @doc group: "Sorting"
  @spec top_k(t, non_neg_integer, keyword) :: {values :: t, positions :: t}
  def top_k(x, k, options \\ []), do: call!(:top_k, [x, k | options(options, axis: -1, smallest: false)])

  @doc "Where each of `values` would go in the ascending vector `x`: on that `side` of any equal elements."
  @doc group: "Sorting"
  @spec searchsorted(t, operand, :left | :right) :: t
  def searchsorted(x, values, side \\ :left), do: call!(:searchsorted, [x, values, side])

  @doc "The distinct elements, or slices along `axis`, in order; and how often each occurs."
  @doc group: "Sorting"
  @spec unique(t, axis | nil) :: {values :: t, counts :: t}
  def unique(x, axis \\ nil), do: call!(:unique, [x, axis])

  ## Shapes

  @doc "The same elements, in row-major order, as `shape`. One length may be -1, and is inferred."
  @doc group: "Shapes"
  @spec reshape(t, [integer] | tuple) :: t
  def reshape(x, shape), do: call!(:reshape, [x, shape])

  @doc "Exchanges two axes, by default the last two."
  @doc group: "Shapes"
  @spec transpose(t, axis, axis) :: t
  def transpose(x, a \\ -2, b \\ -1), do: call!(:transpose, [x, a, b])

  @doc "Reorders the axes: each of the result's is the one that `axes` names in its place."
  @doc group: "Shapes"
  @spec permute(t, [axis]) :: t
  def permute(x, axes), do: call!(:permute, [x, axes])

  @doc "Reverses the elements along `axes`."
  @doc group: "Shapes"
  @spec flip(t, axis | [axis]) :: t
  def flip(x, axes), do: call!(:flip, [x, axes])

  @doc "Removes `axes`, which have one element each."
  @doc group: "Shapes"
  @spec squeeze(t, axis | [axis]) :: t
  def squeeze(x, axes), do: call!(:squeeze, [x, axes])

  @doc "Inserts an axis of one element."
  @doc group: "Shapes"
  @spec unsqueeze(t, axis) :: t
  def unsqueeze(x, axis), do: call!(:unsqueeze, [x, axis])

  @doc "Repeats the elements to fill `shape`, without a copy."
  @doc group: "Shapes"
  @spec broadcast_to(t, shape) :: t
  def broadcast_to(x, shape), do: call!(:broadcast_to, [x, shape])

  @doc "Cuts `axis` into that many equal pieces, or into pieces of the listed lengths."
  @doc group: "Shapes"
  @spec split(t, pos_integer | [non_neg_integer], axis) :: [t]
  def split(x, pieces, axis \\ 0), do: call!(if(is_list(pieces), do: :split, else: :split_equally), [x, pieces, axis])

  @doc "The slices along `axis`, without it."
  @doc group: "Shapes"
  @spec unstack(t, axis) :: [t]
  def unstack(x, axis \\ 0), do: call!(:unstack, [x, axis])

  @doc "Joins `tensors` along an axis that they have."
  @doc group: "Shapes"
  @spec concat([t], axis) :: t
  def concat(tensors, axis \\ 0), do: call!(:concat, [tensors, axis])

  @doc "Joins `tensors` along a new axis."
  @doc group: "Shapes"
  @spec stack([t], axis) :: t
  def stack(tensors, axis \\ 0), do: call!(:stack, [tensors, axis])

  @doc """
  Puts `value` before, after and between the elements of each axis. A negative edge crops.

      iex> Strida.tensor([1, 2]) |> Strida.pad([{1, 0, 2}]) |> Strida.to_list()
      [0, 1, 0, 0, 2]
  """
  @doc group: "Shapes"
  @spec pad(t, [{low, high} | {low, high, interior :: non_neg_integer}], operand) :: t when low: integer, high: integer
  def pad(x, paddings, value \\ 0), do: call!(:pad, [x, paddings, value])

  @doc "Repeats the whole tensor `counts` times along each axis."
  @doc group: "Shapes"
  @spec tile(t, shape) :: t
  def tile(x, counts), do: call!(:tile, [x, counts])

  @doc "Moves the elements along `axes` by `shifts`. Those that leave at one end come in at the other."
  @doc group: "Shapes"
  @spec roll(t, integer | [integer], axis | [axis]) :: t
  def roll(x, shifts, axes), do: call!(:roll, [x, shifts, axes])

  @doc "Each matrix with zeros above the diagonal that is `k` places above the main one."
  @doc group: "Shapes"
  @spec tril(t, integer) :: t
  def tril(x, k \\ 0), do: call!(:tril, [x, k])

  @doc "Each matrix with zeros below the diagonal that is `k` places above the main one."
  @doc group: "Shapes"
  @spec triu(t, integer) :: t
  def triu(x, k \\ 0), do: call!(:triu, [x, k])

  ## Indexing

  @doc """
  What one index, or a list with one for each leading axis, selects. `x[indices]` is the same.

  An integer removes its axis. A range includes its last position, clamps to the axis, and with a negative step runs
  backwards. Negative positions count from the end. Those give views; tensors of positions or of bools select as they do
  in NumPy.

      iex> x = Strida.arange(0, 12) |> Strida.reshape([3, 4])
      iex> Strida.slice(x, [1..-1//1, -1..0//-2]) |> Strida.to_list()
      [[7, 5], [11, 9]]
      iex> Strida.slice(x, Strida.greater(x, 9)) |> Strida.to_list()
      [10, 11]
  """
  @doc group: "Indexing"
  @spec slice(t, index | [index]) :: t
  def slice(x, indices), do: call!(:slice, [x, indices])

  @doc "A copy with `value`, which broadcasts, in the places that `slice/2` would select."
  @doc group: "Indexing"
  @spec put_slice(t, index | [index], operand) :: t
  def put_slice(x, indices, value), do: call!(:put_slice, [x, indices, value])

  @doc "The slices along `axis` that `indices` name. The axes of `indices` take that axis's place."
  @doc group: "Indexing"
  @spec take(t, t, axis) :: t
  def take(x, indices, axis \\ 0), do: call!(:take, [x, indices, axis])

  @doc "For each of `indices`, the element at its own place but with that position on `axis`."
  @doc group: "Indexing"
  @spec take_along_axis(t, t, axis) :: t
  def take_along_axis(x, indices, axis), do: call!(:take_along_axis, [x, indices, axis])

  @doc "A copy with `updates` added to the slices that `take/3` would give. Duplicates all count."
  @doc group: "Indexing"
  @spec index_add(t, t, operand, axis) :: t
  def index_add(x, indices, updates, axis \\ 0), do: call!(:index_add, [x, indices, updates, axis])

  @doc "A copy in which `updates` are combined with the elements that `take_along_axis/3` would give."
  @doc group: "Indexing"
  @spec scatter_along(t, t, operand, axis, :set | :add | :multiply | :max | :min) :: t
  def scatter_along(x, indices, updates, axis, combine \\ :set) do
    call!(:scatter_along, [x, indices, updates, axis, combine])
  end

  @doc "The positions of the elements that are true or non-zero, with a row for each axis."
  @doc group: "Indexing"
  @spec nonzero(t) :: t
  def nonzero(x), do: call!(:nonzero, [x])

  ## Products

  @doc "The matrix product. Leading axes are a batch, and broadcast; a vector is a row on the left and a column on the right."
  @doc group: "Products"
  @spec matmul(t, t) :: t
  def matmul(a, b), do: call!(:matmul, [a, b])

  @doc """
  The contraction that `subscripts` describes, in NumPy's notation and in a good order.

      iex> x = Strida.tensor([[1, 2], [3, 4]])
      iex> Strida.einsum("ij,jk,ki->", [x, x, x]) |> Strida.to_number()
      155
  """
  @doc group: "Products"
  @spec einsum(String.t(), [t]) :: t
  def einsum(subscripts, operands), do: call!(:einsum, [subscripts, operands])

  @doc """
  Sums the products over the paired axes in `contract`, separately for those in `batch`.

  Each is the axes of `a` and those of `b`. The result has the batch, then the rest of `a`, then the rest of `b`.
  """
  @doc group: "Products"
  @spec dot_general(t, t, {[axis], [axis]}, {[axis], [axis]}) :: t
  def dot_general(a, b, contract, batch \\ {[], []}), do: call!(:dot_general, [a, b, contract, batch])

  ## Networks

  @doc "`exp(x)`, scaled to sum to 1 along `axis`."
  @doc group: "Networks"
  @spec softmax(t, axis) :: t
  def softmax(x, axis \\ -1), do: call!(:softmax, [x, axis])

  @doc "The logarithm of `softmax/2`, without overflow on the way."
  @doc group: "Networks"
  @spec log_softmax(t, axis) :: t
  def log_softmax(x, axis \\ -1), do: call!(:log_softmax, [x, axis])

  @doc """
  `(x - mean) / sqrt(variance + epsilon)` along `axis`, with the biased variance.

  The options `:weight` and `:bias` are vectors that the result is multiplied by and added to.
  """
  @doc group: "Networks"
  @spec layer_norm(t, axis, number, keyword) :: t
  def layer_norm(x, axis \\ -1, epsilon \\ 1.0e-5, options \\ []) do
    call!(:layer_norm, [x, axis, epsilon | options(options, weight: nil, bias: nil)])
  end

  @doc "In training, zeroes each element with the chance `p`, and divides the others by `1 - p`. See `seed/1`."
  @doc group: "Networks"
  @spec dropout(t, number, boolean) :: t
  def dropout(x, p \\ 0.5, training \\ true)
  def dropout(x, p, true), do: call!(:dropout, [Random.next_of_process(), x, p])
  def dropout(x, _p, false), do: slice(x, [])

  @doc "The mean squared difference. The option `:reduction` may be `:sum` or `:none` instead of `:mean`."
  @doc group: "Networks"
  @spec mse(t, t, keyword) :: t
  def mse(predictions, targets, options \\ []) do
    call!(:mse, [predictions, targets | options(options, reduction: :mean)])
  end

  @doc """
  The mean cross entropy between `targets` and the softmax of `logits`, which are `[classes]` or `[batch, classes, ...]`.

  Integer targets are classes, and float targets are probabilities with the shape of the logits. The options are
  `:reduction`, as for `mse/3`, and `:ignore_index`, a class that marks a sample to leave out.
  """
  @doc group: "Networks"
  @spec cross_entropy(t, t, keyword) :: t
  def cross_entropy(logits, targets, options \\ []) do
    call!(:cross_entropy, [logits, targets | options(options, reduction: :mean, ignore_index: nil)])
  end

  ## Devices and memory

  @doc "The devices of this machine: `:cpu`, and then `:gpu`, `:\"gpu:1\"` and so on."
  @doc group: "Devices and memory"
  @spec devices() :: [device, ...]
  def devices, do: call!(:devices, [])

  @doc "The most threads that one operation uses on the host: `STRIDA_NUM_THREADS`, or else one fewer than the cores."
  @doc group: "Devices and memory"
  @spec threads() :: pos_integer
  def threads, do: call!(:threads, [])

  @doc "The device that holds the tensor, and runs the operations on it."
  @doc group: "Devices and memory"
  @spec device(t) :: device
  def device(%Tensor{device: device}), do: device

  @doc "The same values on `device`. If they are there already, nothing is copied."
  @doc group: "Devices and memory"
  @spec to_device(t, device) :: t
  def to_device(x, device), do: call!(:to_device, [x, device])

  @doc "The same values on the first GPU."
  @doc group: "Devices and memory"
  @spec to_gpu(t) :: t
  def to_gpu(x), do: to_device(x, :gpu)

  @doc "The same values on the host."
  @doc group: "Devices and memory"
  @spec to_cpu(t) :: t
  def to_cpu(x), do: to_device(x, :cpu)

  @doc "A tensor on the first GPU, of `values` in row-major order. It is an error if there is none."
  @doc group: "Devices and memory"
  @spec buffer([values], shape, type) :: t
  def buffer(values, shape, type \\ :f32), do: call!(:buffer, [values, type, shape])

  @doc "The same as `buffer/3`."
  @doc group: "Devices and memory"
  @spec buffer!([values], shape, type) :: t
  def buffer!(values, shape, type \\ :f32), do: buffer(values, shape, type)

  @doc "The same as `shape/1`."
  @doc group: "Devices and memory"
  @spec buffer_shape(t) :: [non_neg_integer]
  def buffer_shape(buffer), do: shape(buffer)

  @doc "The same as `byte_size/1`."
  @doc group: "Devices and memory"
  @spec buffer_size(t) :: non_neg_integer
  def buffer_size(buffer), do: byte_size(buffer)

  @doc "The same as `to_binary/1`."
  @doc group: "Devices and memory"
  @spec read_buffer(t) :: binary
  def read_buffer(buffer), do: to_binary(buffer)

  @doc """
  Lets go of the tensor's memory now, without waiting for the garbage collector.

  Any later operation on it, in any process, is an error; freeing it again does nothing. Views of it, results computed
  from it and calls in progress are unharmed, and keep the memory for as long as they need it.
  """
  @doc group: "Devices and memory"
  @spec free(t) :: :ok
  def free(x), do: call!(:free, [x])

  @doc "The same values in memory of their own, so that a small slice need not keep a large tensor or binary alive."
  @doc group: "Devices and memory"
  @spec copy(t) :: t
  def copy(x), do: call!(:copy, [x])

  @doc "Whether the tensor reads a binary or a mapped file in place."
  @doc group: "Devices and memory"
  @spec borrowed?(t) :: boolean
  def borrowed?(x), do: call!(:is_borrowed, [x])

  @doc """
  The bytes that tensors hold on `device`, those kept for reuse, and the most that they have held.

  `:erlang.memory/0` knows nothing of these. Borrowed memory is not counted.
  """
  @doc group: "Devices and memory"
  @spec memory(device) :: %{live: non_neg_integer, pooled: non_neg_integer, peak: non_neg_integer}
  def memory(device \\ :cpu) do
    {live, pooled, peak} = call!(:memory, [device])
    %{live: live, pooled: pooled, peak: peak}
  end

  @doc "Gives back the memory that `device` keeps for reuse, and restarts its peak."
  @doc group: "Devices and memory"
  @spec release_memory(device) :: :ok
  def release_memory(device \\ :cpu), do: call!(:release_memory, [device])

  ## Files

  @doc """
  The tensor in a `.npy` file, or a map from names to those in a `.safetensors`, `.npz` or `.bpk` file. The path of a
  `.safetensors.index.json` gives those of all its shards.

  ## Options

    * `mmap: true` reads the file in place. No program may then change or shorten it while any of the tensors lives, or
      the VM may crash. `save/3` does neither: it makes a new file.
    * `dequantize: true` gives the values of quantised tensors, which are otherwise an error.
  """
  @doc group: "Files"
  @spec load(Path.t(), keyword) :: result(t | %{String.t() => t})
  def load(path, options \\ []) do
    {path, [mmap, dequantize]} = {IO.chardata_to_string(path), options(options, mmap: false, dequantize: false)}
    if Path.extname(path) == ".npy", do: call(:load_one, [path, mmap]), else: call(:load, [path, mmap, dequantize])
  end

  @doc "Like `load/2`, but raises."
  @doc group: "Files"
  @spec load!(Path.t(), keyword) :: t | %{String.t() => t}
  def load!(path, options \\ []), do: unwrap!(load(path, options))

  @doc "The metadata of a `.safetensors` or `.bpk` file. No tensor is read."
  @doc group: "Files"
  @spec load_metadata(Path.t()) :: result(%{String.t() => String.t()})
  def load_metadata(path), do: call(:load_metadata, [IO.chardata_to_string(path)])

  @doc "Like `load_metadata/1`, but raises."
  @doc group: "Files"
  @spec load_metadata!(Path.t()) :: %{String.t() => String.t()}
  def load_metadata!(path), do: unwrap!(load_metadata(path))

  @doc """
  Saves a tensor in a `.npy` file, or a map or keyword list of them in a `.safetensors`, `.npz` or `.bpk` file. A save
  that fails leaves the old file whole.

  The option `:metadata`, a map of strings, is for `.safetensors` and `.bpk`; `compress: true` is for `.npz`.
  """
  @doc group: "Files"
  @spec save(Path.t(), t | Enumerable.t({String.t() | atom, t}), keyword) :: :ok | {:error, Error.t()}
  def save(path, data, options \\ []) do
    with {:ok, :ok} <- write(IO.chardata_to_string(path), data, options), do: :ok
  end

  @doc "Like `save/3`, but raises."
  @doc group: "Files"
  @spec save!(Path.t(), t | Enumerable.t({String.t() | atom, t}), keyword) :: :ok
  def save!(path, data, options \\ []), do: unwrap!(save(path, data, options))

  defp write(path, %Tensor{} = x, options) do
    if Path.extname(path) == ".npy" and options == [] do
      call(:save_one, [path, x])
    else
      {:error, %Error{kind: :value, message: "save: #{path}: a tensor without a name goes in .npy, with no options"}}
    end
  end

  defp write(path, tensors, options) do
    [metadata, compress] = options(options, metadata: [], compress: false)
    call(:save, [path, by_string(tensors), by_string(metadata), compress])
  end

  defp by_string(pairs), do: Enum.map(pairs, fn {name, value} -> {to_string(name), value} end)
end
