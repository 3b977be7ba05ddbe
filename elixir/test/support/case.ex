defmodule Strida.Case do
  @moduledoc "What the tests share: comparing tensors with plain values, and expecting errors."

  use ExUnit.CaseTemplate

  using do
    quote do
      import Strida, only: [tensor: 1, tensor: 2, to_list: 1]
      import Strida.Case
    end
  end

  def types, do: ~w(bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 c64 c128)a

  @doc "Asserts that two tensors, numbers or nested lists have one structure, and differ by at most `tolerance`."
  def assert_close(actual, expected, tolerance \\ 1.0e-5) do
    {actual, expected} = {plain(actual), plain(expected)}
    assert close?(actual, expected, tolerance), "#{inspect(actual)} is not #{inspect(expected)}"
  end

  @doc "Asserts that `function` raises an error of `kind`, and gives its message."
  def assert_refused(kind, function) do
    assert {:error, %Strida.Error{kind: ^kind, message: message}} = Strida.attempt(function)
    message
  end

  defp plain(%Strida.Tensor{} = x), do: Strida.to_list(x)
  defp plain(values), do: values

  defp close?([a | as], [b | bs], tolerance), do: close?(a, b, tolerance) and close?(as, bs, tolerance)
  defp close?({a, b}, {c, d}, tolerance), do: close?([a, b], [c, d], tolerance)
  defp close?(a, b, tolerance) when is_number(a) and is_number(b), do: abs(a - b) <= tolerance
  defp close?(a, b, _tolerance), do: a == b
end
