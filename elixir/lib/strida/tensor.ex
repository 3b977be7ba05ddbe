defmodule Strida.Tensor do
  @moduledoc """
  An array of any type and rank, in native memory.

  A tensor never changes. It can be sent to any process of the same node, which copies no elements, and its memory is
  released when the last process has dropped it. The fields `type`, `shape` and `device` are there to be read and matched.
  Two tensors are `==` only if they are the same one, so compare values with `Strida.equal/2` or `Strida.to_list/1`.

  Brackets take what `Strida.slice/2` does:

      iex> x = Strida.tensor([[1, 2, 3], [4, 5, 6]])
      iex> Strida.to_list(x[[.., 1..2]])
      [[2, 3], [5, 6]]
      iex> put_in(x[0], 0) |> Strida.to_list()
      [[0, 0, 0], [4, 5, 6]]
  """

  @behaviour Access

  @enforce_keys [:type, :shape, :device, :ref]
  defstruct @enforce_keys

  @typedoc "The type of the elements. A complex type is named by the bits of both parts."
  @type type ::
          :bool | :i8 | :i16 | :i32 | :i64 | :u8 | :u16 | :u32 | :u64 | :f16 | :bf16 | :f32 | :f64 | :c64 | :c128

  @type t :: %__MODULE__{type: type, shape: [non_neg_integer], device: Strida.device(), ref: reference}

  @impl Access
  def fetch(tensor, indices), do: {:ok, Strida.slice(tensor, indices)}

  @impl Access
  def get_and_update(tensor, indices, update) do
    case update.(Strida.slice(tensor, indices)) do
      {got, value} -> {got, Strida.put_slice(tensor, indices, value)}
      :pop -> pop(tensor, indices)
    end
  end

  @impl Access
  @spec pop(t, term) :: no_return
  def pop(_tensor, _indices), do: raise(ArgumentError, "elements cannot be removed from a tensor")
end
