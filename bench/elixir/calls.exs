# Elixir's side of bench/lines/beside.rs: answers each case with the seconds of a run, and a digest of its result.
defmodule Calls do
  alias Strida.Random

  def answer(line) do
    [[seconds, _family, type | head], steps] = line |> String.split("|") |> Enum.map(&String.split/1)
    operands = head |> Enum.map(&word/1) |> Enum.reduce([], &load(&1, &2, String.to_atom(type))) |> Enum.reverse()
    steps = Enum.map(steps, &step(word(&1), operands))
    digest = digest(run(steps, hd(operands)))
    IO.puts("#{time(steps, hd(operands), number(seconds), 1)} #{digest}")
  end

  defp word(text), do: String.split(text, "=")
  defp number(text), do: elem(Float.parse(text), 0)
  defp integers(text), do: text |> String.split(",") |> Enum.map(&String.to_integer/1)

  defp load(["permute", order], [x | rest], _), do: [Strida.permute(x, integers(order)) | rest]
  defp load(["crop"], [x | rest], _), do: [x[List.duplicate(.., length(Strida.shape(x)) - 1) ++ [1..-3//1]] | rest]

  defp load([_name, shape], operands, type) do
    [Strida.eval(Random.uniform(Random.key(length(operands)), integers(shape), type, 0.1, 0.9)) | operands]
  end

  defp step(["matmul"], [_, y]), do: &Strida.matmul(&1, y)
  defp step(["flatten"], _), do: &Strida.reshape(&1, [-1])
  defp step(["svd"], _), do: &elem(Strida.LinAlg.svd(&1), 1)
  defp step([name], _), do: Function.capture(Strida, String.to_atom(name), 1)
  defp step([name, "x"], [x | _]), do: with_argument(name, x)
  defp step([name, "y"], [_, y]), do: with_argument(name, y)
  defp step([name, axis], _) when name in ["sum", "max"], do: with_argument(name, String.to_integer(axis))
  defp step([name, value], _), do: with_argument(name, number(value))

  defp with_argument(name, argument) do
    function = Function.capture(Strida, String.to_atom(name), 2)
    &function.(&1, argument)
  end

  defp run([], x), do: x
  defp run([step | steps], x), do: run(steps, step.(x))

  defp digest(result) do
    weights = Random.uniform(Random.key(2), Strida.shape(result), :f64, -1.0, 1.0)
    result |> Strida.multiply(weights) |> Strida.sum() |> Strida.to_number()
  end

  # The mean over a loop that lasts `seconds`, in which results are also collected.
  defp time(steps, x, seconds, count) do
    start = System.monotonic_time(:nanosecond)
    repeat(steps, x, count)
    elapsed = (System.monotonic_time(:nanosecond) - start) / 1.0e9
    if elapsed >= seconds, do: elapsed / count, else: time(steps, x, seconds, count * 2)
  end

  defp repeat(_steps, _x, 0), do: :ok

  defp repeat(steps, x, count) do
    run(steps, x)
    repeat(steps, x, count - 1)
  end
end

Enum.each(IO.stream(), &Calls.answer/1)
