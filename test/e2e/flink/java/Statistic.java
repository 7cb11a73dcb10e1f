import org.apache.flink.api.common.functions.AggregateFunction;

/** The count, sum, min, max or mean of the records' values. */
final class Statistic implements AggregateFunction<Event, Statistic.Summary, Double> {
  public static class Summary {
    public long count;
    public long sum;
    public long min = Long.MAX_VALUE;
    public long max = Long.MIN_VALUE;
  }

  private final String kind;

  Statistic(String kind) {
    this.kind = kind;
  }

  @Override
  public Summary createAccumulator() {
    return new Summary();
  }

  @Override
  public Summary add(Event event, Summary summary) {
    summary.count++;
    summary.sum += event.value;
    summary.min = Math.min(summary.min, event.value);
    summary.max = Math.max(summary.max, event.value);
    return summary;
  }

  @Override
  public Summary merge(Summary summary, Summary other) {
    summary.count += other.count;
    summary.sum += other.sum;
    summary.min = Math.min(summary.min, other.min);
    summary.max = Math.max(summary.max, other.max);
    return summary;
  }

  @Override
  public Double getResult(Summary summary) {
    return switch (kind) {
      case "count" -> (double) summary.count;
      case "sum" -> (double) summary.sum;
      case "min" -> (double) summary.min;
      case "max" -> (double) summary.max;
      case "mean" -> (double) summary.sum / summary.count;
      default -> throw new IllegalArgumentException(kind);
    };
  }
}
