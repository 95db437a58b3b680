/* CSV and JSON. */
#include <math.h>

#include "report/render.h"

static bool is_whole(enum cell_kind kind)
{
    return kind == CELL_COUNT || kind == CELL_DURATION || kind == CELL_BYTES;
}

static bool is_known(struct cell cell)
{
    return fabs(cell.number) < 0x1p63;
}

static json_t *json_cell(enum cell_kind kind, struct cell cell)
{
    if (kind == CELL_TEXT)
        return cell.text ? json_string(cell.text) : json_null();
    if (!is_known(cell))
        return json_null();
    return is_whole(kind) ? json_integer(llround(cell.number)) : json_real(cell.number);
}

static json_t *json_table(const struct table *table)
{
    json_t *rows = json_array();
    const struct cell *cell = table->cells.items;
    for (size_t row = 0; row < table_rows(table); row++) {
        json_t *object = json_object();
        for (size_t i = 0; i < table->column_count; i++)
            json_object_set_new(object, table->columns[i].key,
                                json_cell(table->columns[i].kind, *cell++));
        json_array_append_new(rows, object);
    }
    return rows;
}

json_t *render_json(const struct document *document)
{
    json_t *object = json_object();
    vec_each(fact, &document->facts)
        json_object_set_new(object, fact->key, json_cell(fact->kind, fact->cell));
    vec_each(table, &document->tables)
        json_object_set_new(object, (*table)->key, json_table(*table));
    json_t *warnings = json_array();
    vec_each(warning, &document->warnings)
        json_array_append_new(warnings, json_string(*warning));
    json_object_set_new(object, "warnings", warnings);
    return object;
}

/* Names come from the job, and a spreadsheet would run one that begins like a formula. */
static void csv_text(FILE *out, const char *text)
{
    bool formula = *text && strchr("=+-@", *text);
    if (!formula && !strpbrk(text, ",\";")) {
        fputs(text, out);
        return;
    }
    fputs(formula ? "\"'" : "\"", out);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputc('"', out);
}

void render_csv(FILE *out, const struct table *table, const char *profile, bool header)
{
    if (header) {
        fputs("profile", out);
        for (size_t i = 0; i < table->column_count; i++)
            fprintf(out, ",%s", table->columns[i].key);
        fputc('\n', out);
    }
    const struct cell *cell = table->cells.items;
    for (size_t row = 0; row < table_rows(table); row++) {
        csv_text(out, profile);
        for (size_t i = 0; i < table->column_count; i++, cell++) {
            fputc(',', out);
            if (table->columns[i].kind == CELL_TEXT)
                csv_text(out, cell->text ? cell->text : "");
            else if (is_known(*cell))
                fprintf(out, "%.*f", is_whole(table->columns[i].kind) ? 0 : 6, cell->number);
        }
        fputc('\n', out);
    }
}
