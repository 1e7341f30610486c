// Reads the JSON that `validate` writes for its ranks. That is valid and has no white space, so nothing is checked.
#pragma once

#include <cstdlib>
#include <string>
#include <vector>

struct Json {
    // A string's contents, or any other word as it stands. It is empty for a missing field.
    std::string text;
    std::vector<std::string> keys;
    std::vector<Json> items;
    bool is_list = false;

    static Json parse(const char*& at) {
        Json json;
        if (*at == '"') {
            for (at++; *at != '"'; at++) json.text += *at == '\\' ? *++at : *at;
            at++;
        } else if (*at == '[' || *at == '{') {
            for (json.is_list = *at++ == '['; *at != ']' && *at != '}'; at += *at == ',' ? 1 : 0) {
                if (!json.is_list) json.keys.push_back(parse(at).text), at++;
                json.items.push_back(parse(at));
            }
            at++;
        } else {
            while (*at != ',' && *at != ']' && *at != '}') json.text += *at++;
        }
        return json;
    }

    const Json& operator[](const char* key) const {
        static const Json missing;
        for (std::size_t index = 0; index < keys.size(); index++) {
            if (keys[index] == key) return items[index];
        }
        return missing;
    }

    bool operator==(const char* word) const { return text == word; }
    bool operator!=(const char* word) const { return text != word; }
    [[nodiscard]] double number() const { return std::strtod(text.c_str(), nullptr); }
    [[nodiscard]] int integer() const { return static_cast<int>(number()); }

    [[nodiscard]] std::vector<int> integers() const {
        std::vector<int> all;
        for (const Json& item : items) all.push_back(item == "true" ? 1 : item.integer());
        return all;
    }
};
