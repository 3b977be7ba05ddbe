defmodule Strida.Native do
  @moduledoc false
  # The way into the crate `strida-elixir`. An operation is called by name, first on the caller's own scheduler. If it
  # would take long it does nothing there, and names the dirty scheduler on which to call it again.

  alias Strida.{Error, Memory}

  @on_load :load
  @nifs [run: 2, run_dirty_cpu: 2, run_dirty_io: 2, elementwise_table: 1, held_bytes: 0]

  @type result(value) :: {:ok, value} | {:error, Error.t()}

  @spec call(atom, list) :: result(term)
  def call(name, arguments), do: answer(run(name, arguments), name, arguments)

  @spec call!(atom, list) :: term
  def call!(name, arguments), do: unwrap!(call(name, arguments))

  @spec unwrap!(result(value) | :ok) :: value | :ok when value: var
  def unwrap!({:ok, value}), do: value
  def unwrap!(:ok), do: :ok
  def unwrap!({:error, error}), do: raise(error)

  # The values of the options that `defaults` lists, in its order.
  @spec options(keyword, keyword) :: list
  def options([], defaults), do: Keyword.values(defaults)

  def options(given, defaults) do
    given = Keyword.validate!(given, defaults)
    for {key, _} <- defaults, do: Keyword.fetch!(given, key)
  end

  # The file, for modules that are compiled from what it says.
  @spec library() :: Path.t()
  def library, do: hd(Path.wildcard(stem() <> ".{so,dll}"))

  defp answer({:ok, _value} = result, _name, _arguments), do: result

  defp answer({:ok, value, new_bytes}, _name, _arguments) do
    Memory.charge(new_bytes)
    {:ok, value}
  end

  defp answer({:error, kind, message}, _name, _arguments), do: {:error, %Error{kind: kind, message: message}}

  defp answer({:error, kind, message, term}, _name, _arguments) do
    shown = inspect(term, limit: 8, printable_limit: 80, inspect_fun: &without_values/2)
    {:error, %Error{kind: kind, message: "#{message}, got: #{shown}"}}
  end

  defp answer({scheduler, evaluates?}, name, arguments) do
    # An expression stores those of its steps that still have handles, and reuses the memory of operands that have none.
    if evaluates?, do: Memory.collect_if_cheap()

    case scheduler do
      :dirty_cpu -> answer(run_dirty_cpu(name, arguments), name, arguments)
      :dirty_io -> answer(run_dirty_io(name, arguments), name, arguments)
    end
  end

  # Reading a tensor that has just been refused would fail again, without end.
  defp without_values(%{__struct__: Strida.Tensor} = x, _),
    do: "#Strida.Tensor<#{x.type}#{inspect(x.shape, charlists: :as_lists)}>"

  defp without_values(term, options), do: Inspect.inspect(term, options)

  defp load, do: :erlang.load_nif(String.to_charlist(stem()), 0)
  defp stem, do: Application.app_dir(:strida, "priv/strida")

  defp run(_name, _arguments), do: :erlang.nif_error(:not_loaded)
  defp run_dirty_cpu(_name, _arguments), do: :erlang.nif_error(:not_loaded)
  defp run_dirty_io(_name, _arguments), do: :erlang.nif_error(:not_loaded)

  @spec elementwise_table(1 | 2) :: [{name :: String.t(), doc :: String.t()}]
  def elementwise_table(_arity), do: :erlang.nif_error(:not_loaded)

  @spec held_bytes() :: non_neg_integer
  def held_bytes, do: :erlang.nif_error(:not_loaded)
end
