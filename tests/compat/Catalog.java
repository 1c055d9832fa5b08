// A Java producer of the classes and the data in catalog.py.

import com.netflix.hollow.api.consumer.fs.HollowFilesystemBlobRetriever;
import com.netflix.hollow.api.producer.HollowProducer;
import com.netflix.hollow.api.producer.fs.HollowFilesystemAnnouncer;
import com.netflix.hollow.api.producer.fs.HollowFilesystemPublisher;
import com.netflix.hollow.core.write.objectmapper.HollowInline;
import com.netflix.hollow.core.write.objectmapper.HollowPrimaryKey;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDate;
import java.util.*;

public class Catalog {
    enum Genre { DRAMA, COMEDY, WESTERN }

    @HollowPrimaryKey(fields = "id")
    static class Actor {
        long id;
        String name;

        Actor(long id) {
            this.id = id;
            name = "Zo\u00eb " + id;
        }
    }

    @HollowPrimaryKey(fields = "id")
    static class Movie {
        long id;
        String title;
        @HollowInline String code;
        int year;
        double rating;
        float ratio;
        boolean silent;
        byte[] poster;
        UUID uuid;
        LocalDate day;
        Set<Genre> genres = new HashSet<>();
        List<Actor> cast = new ArrayList<>();
        Set<Actor> crew = new HashSet<>();
        Map<String, List<Integer>> weeks = new HashMap<>();

        Movie(int n, int edition) {
            int e = n % 5 == 0 ? edition : 0;
            id = n;
            title = "Film \ud83c\udfac " + n + "/" + e;
            code = n % 3 == 0 ? null : "c" + n;
            year = 1900 + n;
            rating = e - n / 8.0;
            ratio = n / 4.0f;
            silent = n % 2 == 0;
            poster = new byte[n % 4];
            uuid = new UUID(-n, e);
            day = LocalDate.of(2000 + e, 1 + n % 12, 1 + n % 28);
            for (int i = 0; i < n % 4; i++) genres.add(Genre.values()[i]);
            for (int i = 0; i < n % 7; i++) cast.add(new Actor(n + e - i));
            for (int i = 0; i < n % 11; i++) crew.add(new Actor(3 * i + e));
            for (int i = 0; i < n % 6; i++) weeks.put("w" + (i + e), List.of(i, n));
        }
    }

    /**
     * Restores from the announced version, if there is one, and publishes the movies from `start`
     * up to `stop`. Without `announce` the blobs stay behind as orphans.
     */
    static long publish(Path store, int start, int stop, int edition, boolean announce)
            throws IOException {
        HollowProducer producer = builder(store, announce).build();
        restore(producer::initializeDataModel, producer::restore, store);
        long version = producer.runCycle(state -> {
            for (int n = start; n < stop; n++) state.add(new Movie(n, edition));
        });
        // If the first cycle after a restore changes nothing, Java returns no version.
        return announce ? announced(store) : version;
    }

    /** Puts those movies with the incremental producer, which copies the tags that it finds. */
    static long update(Path store, int start, int stop, int edition) throws IOException {
        HollowProducer.Incremental producer = builder(store, true).buildIncremental();
        restore(producer::initializeDataModel, producer::restore, store);
        return producer.runIncrementalCycle(state -> {
            for (int n = start; n < stop; n++) state.addOrModify(new Movie(n, edition));
        });
    }

    static HollowProducer.Builder<?> builder(Path store, boolean announce) throws IOException {
        HollowProducer.Builder<?> builder =
            HollowProducer.withPublisher(new HollowFilesystemPublisher(store));
        if (announce) builder.withAnnouncer(new HollowFilesystemAnnouncer(store));
        // Java's own minter can step back within a second, when its counter is behind the chain's.
        long next = Math.max(announced(store), 20240101000000000L) + (announce ? 2 : 1);
        return builder.withVersionMinter(() -> next);
    }

    static void restore(
            java.util.function.Consumer<Class<?>> model,
            java.util.function.BiConsumer<Long, HollowFilesystemBlobRetriever> restore,
            Path store) throws IOException {
        model.accept(Movie.class);
        long version = announced(store);
        if (version > 0) restore.accept(version, new HollowFilesystemBlobRetriever(store));
    }

    static long announced(Path store) throws IOException {
        Path file = store.resolve("announced.version");
        return Files.exists(file) ? Long.parseLong(Files.readAllLines(file).get(0)) : 0;
    }
}
