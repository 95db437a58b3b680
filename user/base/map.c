#include "base/map.h"

static size_t home(const struct map *map, uint64_t key)
{
    return (key * 0x9e3779b97f4a7c15ULL) >> (64 - __builtin_ctzll(map->capacity));
}

static struct map_entry *locate(const struct map *map, uint64_t key)
{
    size_t at = home(map, key);
    while (map->entries[at].used && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

static void grow(struct map *map)
{
    struct map larger = {.count = map->count, .capacity = MAX(16, 2 * map->capacity)};
    larger.entries = xcalloc(larger.capacity, sizeof(*larger.entries));
    map_each(entry, map)
        *locate(&larger, entry->key) = *entry;
    free(map->entries);
    *map = larger;
}

uint64_t *map_find(const struct map *map, uint64_t key)
{
    struct map_entry *entry = map->count ? locate(map, key) : NULL;
    return entry && entry->used ? &entry->value : NULL;
}

uint64_t *map_at(struct map *map, uint64_t key)
{
    if (2 * map->count >= map->capacity)
        grow(map);
    struct map_entry *entry = locate(map, key);
    if (!entry->used) {
        *entry = (struct map_entry){.key = key, .used = true};
        map->count++;
    }
    return &entry->value;
}

void map_remove(struct map *map, uint64_t key)
{
    if (!map_find(map, key))
        return;
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(locate(map, key) - map->entries);
    /* Later entries of the cluster move up, so that no search stops early at the hole. */
    for (size_t at = (hole + 1) & mask; map->entries[at].used; at = (at + 1) & mask) {
        if (((at - home(map, map->entries[at].key)) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].used = false;
    map->count--;
}

struct map_entry *map_next(const struct map *map, struct map_entry *previous)
{
    for (size_t at = previous ? (size_t)(previous - map->entries) + 1 : 0; at < map->capacity; at++)
        if (map->entries[at].used)
            return &map->entries[at];
    return NULL;
}

void map_free(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}
