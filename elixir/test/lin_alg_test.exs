defmodule Strida.LinAlgTest do
  use Strida.Case, async: true

  import Strida, only: [matmul: 2, mul: 2, tensor: 1, tensor: 2, to_list: 1, transpose: 1]

  alias Strida.{LinAlg, Random}

  defp random(shape), do: Random.normal(Random.key(1), shape, :f64)
  defp assert_same(a, b), do: assert_close(Strida.max(Strida.abs(Strida.sub(a, b))), 0, 1.0e-9)

  # One size stays on the caller's scheduler, and the other does not.
  for size <- [4, 120] do
    test "factors of #{size} rows multiply back" do
      a = random([unquote(size), unquote(size)])
      gram = a |> matmul(transpose(a)) |> Strida.add(Strida.eye(unquote(size)))

      {p, l, u} = LinAlg.lu(a)
      assert_same(matmul(p, a), matmul(l, u))
      {q, r} = LinAlg.qr(a)
      assert_same(matmul(q, Strida.triu(r)), a)
      {u, s, vh} = LinAlg.svd(a)
      assert_same(matmul(mul(u, s), vh), a)
      assert_same(LinAlg.svdvals(a), s)
      upper = LinAlg.cholesky!(gram, :upper)
      assert_same(matmul(transpose(upper), upper), gram)
      {values, vectors} = LinAlg.eigh(Strida.triu(gram), :upper)
      assert_same(matmul(gram, vectors), mul(vectors, values))
      assert_same(LinAlg.eigvalsh(gram), values)
      {values, vectors} = LinAlg.eig(a)
      assert_same(matmul(a, vectors), mul(vectors, values))
      assert_same(Strida.sum(LinAlg.eigvals(a)), LinAlg.trace(a))
      assert_same(matmul(a, LinAlg.solve!(a, gram)), gram)
      assert_same(matmul(a, LinAlg.inv!(a)), Strida.eye(unquote(size)))
    end
  end

  test "full factors are square" do
    assert {%{shape: [5, 5]}, %{shape: [5, 2]}} = LinAlg.qr(random([5, 2]), :full)
    assert {%{shape: [3, 5, 5]}, %{shape: [3, 2]}, _} = LinAlg.svd(random([3, 5, 2]), :full)
  end

  test "a triangular solve takes each of its options" do
    {a, b} = {random([3, 3]), random([2, 3])}
    x = LinAlg.triangular_solve!(a, b, triangle: :upper, side: :right, transpose: :transpose, unit_diagonal: true)
    assert_same(matmul(x, transpose(Strida.add(Strida.triu(a, 1), Strida.eye(3)))), b)
  end

  test "least squares fits a line" do
    a = tensor([[1, 0], [1, 1], [1, 2]], :f64)
    fit = LinAlg.lstsq(a, tensor([1, 0, 5], :f64))
    assert_close(fit.solution, [0, 2])
    assert_close(Strida.sum(fit.residuals), 6)
    assert to_list(fit.rank) == 2
    assert_same(fit.singular_values, LinAlg.svdvals(a))
    assert_same(matmul(LinAlg.pinv(a), a), Strida.eye(2))
    assert to_list(LinAlg.matrix_rank(a, 0.9)) == 1
  end

  test "measures and products" do
    a = tensor([[3.0, 0.0], [0.0, -4.0]])
    {sign, log_abs} = LinAlg.slogdet(a)
    assert_close(Enum.map([LinAlg.det(a), sign, log_abs], &to_list/1), [-12, -1, :math.log(12)])
    assert_close(Enum.map([:frobenius, :nuclear, :min_row], &to_list(LinAlg.matrix_norm(a, &1))), [5, 7, 3])
    assert_close(LinAlg.condition(a), 4 / 3)
    assert_close(LinAlg.vector_norm(a, 0, order: :infinity, keepdims: true), [[3, 4]])
    assert_close(LinAlg.diagonal(LinAlg.matrix_power(a, 3)), [27, -64])
    assert_close(LinAlg.expm(tensor([[0.0, 2.0], [0.0, 0.0]])), [[1, 2], [0, 1]])
    assert to_list(LinAlg.adjoint(tensor([[{1, 2}, {3, 4}]]))) == [[{1.0, -2.0}], [{3.0, -4.0}]]
    assert to_list(LinAlg.outer(tensor([1, 2]), tensor([3, 4]))) == [[3, 4], [6, 8]]
    assert to_list(LinAlg.kron(tensor([1, 2]), tensor([3, 4]))) == [3, 4, 6, 8]
  end

  test "an unfit matrix is returned as an error, or raised" do
    zeros = Strida.zeros([2, 2])

    for {name, arguments} <- [cholesky: [zeros], inv: [zeros], solve: [zeros, zeros], triangular_solve: [zeros, zeros]] do
      assert {:error, %Strida.Error{kind: :linalg}} = apply(LinAlg, name, arguments)
      assert_refused(:linalg, fn -> apply(LinAlg, :"#{name}!", arguments) end)
    end

    assert_refused(:linalg, fn -> LinAlg.svd(tensor([[:nan]])) end)
  end
end
