defmodule Strida.LinAlg do
  @moduledoc """
  Decompositions, solves and norms. A matrix is the last two axes, and any before them are a batch.

  The functions that need a matrix to be invertible or positive definite return `{:ok, result}` or `{:error, error}`,
  and have a raising twin.

      iex> a = Strida.tensor([[2.0, 0.0], [1.0, 4.0]])
      iex> Strida.LinAlg.solve!(a, Strida.tensor([2.0, 9.0]))
      #Strida.Tensor<f32[2] [1.0, 2.0]>
      iex> {:error, %Strida.Error{kind: kind}} = Strida.LinAlg.inv(Strida.ones([2, 2]))
      iex> kind
      :linalg
  """

  import Strida.Native, only: [call: 2, call!: 2, options: 2, unwrap!: 1]

  @typep t :: Strida.t()

  @type triangle :: :lower | :upper
  @typedoc "Whether an orthonormal factor has as many columns as the shorter side of the matrix, or is square."
  @type extent :: :thin | :full
  @typedoc "The fraction of the largest singular value up to which others count as zero; with `nil`, rounding error."
  @type tolerance :: number | nil
  @typedoc "Beside the first two, the extreme singular values, and the extreme sums of absolute values."
  @type norm :: :frobenius | :nuclear | :spectral | :min_singular | :max_column | :min_column | :max_row | :min_row

  @doc "The lower L of A = L Lᴴ, or the upper U of A = Uᴴ U. Only that triangle of `a` is read."
  @spec cholesky(t, triangle) :: Strida.result(t)
  def cholesky(a, triangle \\ :lower), do: call(:cholesky, [a, triangle])

  @doc "Like `cholesky/2`, but raises."
  @spec cholesky!(t, triangle) :: t
  def cholesky!(a, triangle \\ :lower), do: unwrap!(cholesky(a, triangle))

  @doc "The factors of P A = L U. A singular matrix has them too."
  @spec lu(t) :: {p :: t, l :: t, u :: t}
  def lu(a), do: call!(:lu, [a])

  @doc "The factors of A = Q R."
  @spec qr(t, extent) :: {q :: t, r :: t}
  def qr(a, extent \\ :thin), do: call!(:qr, [a, extent])

  @doc "The factors of A = U diag(S) Vᴴ, with S descending."
  @spec svd(t, extent) :: {u :: t, s :: t, vh :: t}
  def svd(a, extent \\ :thin), do: call!(:svd, [a, extent])

  @doc "The singular values alone."
  @spec svdvals(t) :: t
  def svdvals(a), do: call!(:svdvals, [a])

  @doc "The ascending eigenvalues of a Hermitian matrix, from one triangle of it, and the eigenvectors as columns."
  @spec eigh(t, triangle) :: {values :: t, vectors :: t}
  def eigh(a, triangle \\ :lower), do: call!(:eigh, [a, triangle])

  @doc "The values of `eigh/2` alone."
  @spec eigvalsh(t, triangle) :: t
  def eigvalsh(a, triangle \\ :lower), do: call!(:eigvalsh, [a, triangle])

  @doc "The eigenvalues of any square matrix, and its right eigenvectors as columns. Both are complex."
  @spec eig(t) :: {values :: t, vectors :: t}
  def eig(a), do: call!(:eig, [a])

  @doc "The values of `eig/1` alone."
  @spec eigvals(t) :: t
  def eigvals(a), do: call!(:eigvals, [a])

  @doc "The X for which A X = B. `b` is a vector if it has one axis."
  @spec solve(t, t) :: Strida.result(t)
  def solve(a, b), do: call(:solve, [a, b])

  @doc "Like `solve/2`, but raises."
  @spec solve!(t, t) :: t
  def solve!(a, b), do: unwrap!(solve(a, b))

  @doc """
  Like `solve/2`, for a triangular matrix.

  ## Options

    * `:triangle` is the one that is read: `:lower`, the default, or `:upper`.
    * `side: :right` solves X A = B.
    * `:transpose` is what is first done to `a`: `:none`, `:transpose` or `:adjoint`.
    * `unit_diagonal: true` takes the diagonal to be ones.
  """
  @spec triangular_solve(t, t, keyword) :: Strida.result(t)
  def triangular_solve(a, b, options \\ []) do
    form = options(options, triangle: :lower, side: :left, transpose: :none, unit_diagonal: false)
    call(:triangular_solve, [a, b | form])
  end

  @doc "Like `triangular_solve/3`, but raises."
  @spec triangular_solve!(t, t, keyword) :: t
  def triangular_solve!(a, b, options \\ []), do: unwrap!(triangular_solve(a, b, options))

  @doc "The inverse."
  @spec inv(t) :: Strida.result(t)
  def inv(a), do: call(:inv, [a])

  @doc "Like `inv/1`, but raises."
  @spec inv!(t) :: t
  def inv!(a), do: unwrap!(inv(a))

  @doc "The shortest X that brings A X nearest to B, the squared length of what is left, and the rank and spectrum of A."
  @spec lstsq(t, t, tolerance) :: %{solution: t, residuals: t, rank: t, singular_values: t}
  def lstsq(a, b, tolerance \\ nil) do
    {solution, residuals, rank, singular_values} = call!(:lstsq, [a, b, tolerance])
    %{solution: solution, residuals: residuals, rank: rank, singular_values: singular_values}
  end

  @doc "The Moore–Penrose pseudo-inverse."
  @spec pinv(t, tolerance) :: t
  def pinv(a, tolerance \\ nil), do: call!(:pinv, [a, tolerance])

  @doc "The number of singular values above the tolerance."
  @spec matrix_rank(t, tolerance) :: t
  def matrix_rank(a, tolerance \\ nil), do: call!(:matrix_rank, [a, tolerance])

  @doc "The determinant."
  @spec det(t) :: t
  def det(a), do: call!(:det, [a])

  @doc "The sign of the determinant, and the logarithm of its absolute value."
  @spec slogdet(t) :: {sign :: t, log_abs :: t}
  def slogdet(a), do: call!(:slogdet, [a])

  @doc "The matrix exponential."
  @spec expm(t) :: t
  def expm(a), do: call!(:expm, [a])

  @doc "The matrix to an integer power. A negative one inverts it first."
  @spec matrix_power(t, integer) :: t
  def matrix_power(a, exponent), do: call!(:matrix_power, [a, exponent])

  @doc "The norm of each matrix."
  @spec matrix_norm(t, norm) :: t
  def matrix_norm(a, norm \\ :frobenius), do: call!(:matrix_norm, [a, norm])

  @doc "The condition number: the norm of each matrix times that of its inverse."
  @spec condition(t, norm) :: t
  def condition(a, norm \\ :spectral), do: call!(:cond, [a, norm])

  @doc "The norm over `axes`. The options are `:keepdims`, and `:order`, which is 2 by default and may be `:infinity`."
  @spec vector_norm(t, Strida.axes(), keyword) :: t
  def vector_norm(x, axes \\ nil, options \\ []) do
    call!(:vector_norm, [x, axes | options(options, keepdims: false, order: 2)])
  end

  @doc "The conjugate transpose."
  @spec adjoint(t) :: t
  def adjoint(a), do: call!(:adjoint, [a])

  @doc "The diagonal that is `offset` places above the main one."
  @spec diagonal(t, integer) :: t
  def diagonal(a, offset \\ 0), do: call!(:diagonal, [a, offset])

  @doc "The sum of `diagonal/2`."
  @spec trace(t, integer) :: t
  def trace(a, offset \\ 0), do: call!(:trace, [a, offset])

  @doc "The outer product of two vectors."
  @spec outer(t, t) :: t
  def outer(a, b), do: call!(:outer, [a, b])

  @doc "The Kronecker product."
  @spec kron(t, t) :: t
  def kron(a, b), do: call!(:kron, [a, b])
end
