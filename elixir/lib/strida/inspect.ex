defimpl Inspect, for: Strida.Tensor do
  # Shows the first elements, as many as the option `limit` allows. Only those are read.

  import Inspect.Algebra

  @impl true
  def inspect(%{type: type, shape: shape, device: device} = tensor, options) do
    place = if device == :cpu, do: "", else: " on #{device}"
    header = "#{type}[#{Enum.join(shape, ", ")}]#{place}"
    body = concat([break(""), header, break(" "), values(tensor, options)])
    group(concat([color("#Strida.Tensor<", :map, options), nest(body, 2), break(""), color(">", :map, options)]))
  end

  defp values(%{shape: shape} = tensor, options) do
    if 0 in shape do
      Strida.byte_size(tensor)
      "[]"
    else
      limit = if options.limit == :infinity, do: Enum.product(shape), else: max(options.limit, 1)
      leading = Strida.to_list(Strida.slice(tensor, leading_ranges(shape, limit)))
      elem(nested(leading, shape, limit, &element(&1, tensor.type, options)), 0)
    end
  rescue
    error in Strida.Error -> if error.kind == :freed, do: "freed", else: "(#{error.message})"
  end

  # The smallest block that holds the first `limit` elements.
  defp leading_ranges([], _limit), do: []

  defp leading_ranges([_ | inner], limit), do: [0..div(limit - 1, Enum.product(inner)) | leading_ranges(inner, limit)]

  # The document of `items`, and how much of `limit` is left after it.
  defp nested(item, [], limit, show), do: {show.(item), limit - 1}

  defp nested(items, [length | inner], limit, show) do
    {shown, limit} =
      Enum.flat_map_reduce(items, limit, fn
        _item, 0 -> {:halt, 0}
        item, limit -> with {doc, limit} <- nested(item, inner, limit, show), do: {[doc], limit}
      end)

    docs = if length(shown) < length, do: shown ++ ["..."], else: shown
    join = if inner == [], do: &flex_glue/2, else: &glue/2
    {group(concat(["[", nest(Enum.reduce(docs, &join.(concat(&2, ","), &1)), 1), "]"])), limit}
  end

  defp element({re, im}, type, options) do
    concat(["{", element(re, type, options), ", ", element(im, type, options), "}"])
  end

  defp element(value, type, options) when is_float(value) and type not in [:f64, :c128] do
    to_doc(shortest(value), options)
  end

  defp element(value, _type, options), do: to_doc(value, options)

  # The number with the fewest digits that is `value` in single precision.
  defp shortest(value) do
    1..8
    |> Stream.map(&String.to_float(:erlang.float_to_binary(value, scientific: &1)))
    |> Enum.find(value, &(<<&1::float-32>> == <<value::float-32>>))
  end
end
