/** What every workload gives. */
public class Result {
  public int key;
  public long end;
  public long value;

  static Result of(int key, long end, long value) {
    Result result = new Result();
    result.key = key;
    result.end = end;
    result.value = value;
    return result;
  }
}
