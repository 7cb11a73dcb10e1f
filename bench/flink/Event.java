/** A POJO by Flink's rules, so it gets the fast serializer. */
public class Event {
  public int key;
  public int amount;
  public long time;
}
